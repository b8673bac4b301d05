package table

import (
	"context"
	"errors"
	"time"

	"github.com/sojourn/sojourn/internal/background"
	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/store"
)

// Job is calls to the store that nobody need wait for.
type Job struct {
	// Key names it. It takes the place of a job of that name that has yet to begin.
	Key string
	// Bytes is the memory that Do holds on to, beyond a little.
	Bytes int
	// By, if set, is when it must be done. As that nears, it is tried
	// more often, and ahead of requests that only read.
	By time.Time
	// Do may be called again after it fails. Its context has no request's values, since
	// frameworks reuse their contexts once a request is over.
	Do func(context.Context) error
}

const (
	// maxTries covers an outage of about an hour.
	maxTries = 64
	minPause = time.Second / 4
	// urgentWithin leaves a job time for several tries.
	urgentWithin = 2 * time.Minute
)

// Later does a job in the background, as [background.Queue.Add] has it. The job is tried
// again for as long as that may help. Its first failure is reported, and its last.
func (db *DB) Later(delay time.Duration, job Job) *background.Task {
	tries := 0
	return db.jobs.Add(job.Key, job.Bytes, delay, func() time.Duration {
		ctx := unhurried
		if tries++; tries > 1 && !job.By.IsZero() && job.By.Sub(clock.Now()) < urgentWithin {
			ctx = urgent
		}
		ctx = db.Detach(ctx)
		err := panics.Catch(func() error { return job.Do(ctx) })
		if err == nil {
			return 0
		}
		pause := job.pause(tries, err)
		if tries == 1 || pause == 0 {
			db.Report(ctx, err)
		}
		return pause
	})
}

var (
	unhurried = priority.With(context.Background(), priority.Background)
	urgent    = priority.With(context.Background(), priority.Change)
)

// pause returns the time until the next try, or 0 for none.
func (job Job) pause(tries int, err error) time.Duration {
	backoff, left := min(minPause<<min(tries, 8), time.Minute), job.By.Sub(clock.Now())
	switch {
	case lasting(err):
		return 0
	case left > 0:
		return min(backoff, max(left/8, minPause))
	case tries >= maxTries:
		return 0
	}
	return backoff
}

// lasting reports whether another try would fail as this one has.
func lasting(err error) bool {
	_, panicked := errors.AsType[*panics.Panic](err)
	return panicked || Unreadable(err) || errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrClosed)
}

// Run does a job, and reports its failure. With later it does so in the background, if
// there is room.
func (db *DB) Run(ctx context.Context, job Job, later bool) {
	if later {
		if task := db.Later(time.Second, job); task != nil {
			task.Release()
			return
		}
	}
	db.Report(ctx, job.Do(ctx))
}
