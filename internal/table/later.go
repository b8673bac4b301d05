package table

import (
	"context"
	"errors"
	"time"

	"github.com/sojourn/sojourn/internal/background"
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
	// Do may be called again after it fails. Its context has no request's values, since
	// frameworks reuse their contexts once a request is over.
	Do func(context.Context) error
}

// maxTries covers an outage of about an hour.
const maxTries = 64

var unhurried = priority.With(context.Background(), priority.Background)

// Later does a job in the background, as [background.Queue.Add] has it. The job's first
// failure is reported, and it is tried again for as long as that may help.
func (db *DB) Later(delay time.Duration, job Job) *background.Task {
	tries := 0
	return db.jobs.Add(job.Key, job.Bytes, delay, func() time.Duration {
		ctx := db.Detach(unhurried)
		err := panics.Catch(func() error { return job.Do(ctx) })
		if tries++; tries == 1 {
			db.Report(ctx, err)
		}
		if err == nil || tries == maxTries || lasting(err) {
			return 0
		}
		return min(time.Second/4<<min(tries, 8), time.Minute)
	})
}

// lasting reports whether another try would fail as this one has.
func lasting(err error) bool {
	_, panicked := errors.AsType[*panics.Panic](err)
	return panicked || Unreadable(err) || errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrClosed)
}

// Run does a job, and reports its failure. For a caller in a hurry it does so in the
// background, if there is room.
func (db *DB) Run(ctx context.Context, job Job, hurried bool) {
	if hurried {
		if task := db.Later(time.Second, job); task != nil {
			task.Release()
			return
		}
	}
	db.Report(ctx, job.Do(ctx))
}
