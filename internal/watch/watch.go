// Package watch ends contexts when their sessions end. It works on records, and has
// no token.
package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// Watcher polls the watched sessions of a Manager, each once however many connections
// it has, and only while there are some.
type Watcher struct {
	Sessions *session.Table
	Users    session.UserIndex
	Interval time.Duration

	mu      sync.Mutex
	watched map[string]*watched // by id
	stop    context.CancelFunc  // nil unless it is polling
	polling sync.WaitGroup
	closed  bool
}

// watched is one session, and those who watch it.
type watched struct {
	watches map[*watch]struct{}
	proof   record.Listing // the poller's own last look at the user's list
}

type watch struct {
	logins int64 // the session's, when the watch began
	cancel context.CancelCauseFunc
}

// Add has cancel called when the session ends, with record.ErrEnded, or when its count
// of logins passes this one, with record.ErrReplaced. The watch lasts until ctx ends,
// or stop is called.
func (x *Watcher) Add(ctx context.Context, id string, logins int64, cancel context.CancelCauseFunc) (stop func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		cancel(store.ErrClosed)
		return func() {}
	}
	if x.stop == nil {
		var polling context.Context
		polling, x.stop = context.WithCancel(context.Background())
		x.watched = map[string]*watched{}
		x.polling.Go(func() { x.loop(polling) })
	}
	if x.watched[id] == nil {
		x.watched[id] = &watched{watches: map[*watch]struct{}{}}
	}
	s, w := x.watched[id], &watch{logins, cancel}
	s.watches[w] = struct{}{}
	remove := func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		delete(s.watches, w)
		if len(s.watches) == 0 {
			delete(x.watched, id)
		}
	}
	preempt := context.AfterFunc(ctx, remove) // which would start a goroutine
	return func() {
		if preempt() {
			remove()
		}
		cancel(nil)
	}
}

// Notify ends the watches that a session's record has left behind.
func (x *Watcher) Notify(id string, r *record.Record) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.watched[id]
	if s == nil {
		return
	}
	alive := r.Alive(clock.NowMillis())
	for w := range s.watches {
		if !alive {
			w.cancel(record.ErrEnded)
		} else if r.Logins > w.logins {
			w.cancel(record.ErrReplaced)
		}
	}
}

func (x *Watcher) loop(ctx context.Context) {
	ticker := time.NewTicker(x.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		all := x.toPoll()
		if len(all) == 0 {
			return
		}
		err := panics.Catch(func() error {
			return table.InParallel(maps.All(all), func(id string, s *watched) error { return x.poll(ctx, id, s) })
		})
		if err != nil && ctx.Err() == nil {
			x.Sessions.Report(ctx, fmt.Errorf("sojourn: watch sessions: %w", err))
		}
	}
}

// toPoll returns the watched sessions. If there are none, the polling is over.
func (x *Watcher) toPoll() map[string]*watched {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.watched) == 0 {
		x.stop()
		x.stop = nil
	}
	return maps.Clone(x.watched)
}

func (x *Watcher) poll(ctx context.Context, id string, s *watched) error {
	row, err := x.Sessions.Read(ctx, id)
	if err != nil && !errors.Is(err, store.ErrCorrupt) {
		return err
	}
	r, now := &row.Value, clock.NowMillis()
	if r.Exists() && r.Ended == "" && !r.Alive(now) {
		// It has timed out, unless a touch is on its way. Storing the end settles which.
		row, err = x.Sessions.Update(ctx, id, row, session.Edit{Apply: func(*record.Record, int64) error { return table.ErrUnchanged }})
		if err != nil {
			return err
		}
	}
	x.Notify(id, r)
	if !r.Alive(now) || !r.SignedIn() || r.Listing.Covers(r, now) || s.proof.Covers(r, now) {
		return nil
	}
	// If the list lacks the session, Verify ends it, and the next poll sees that.
	if s.proof, err = x.Users.Verify(ctx, id, r); errors.Is(err, record.ErrEnded) {
		return nil
	}
	return err
}

// Close ends all watches, with store.ErrClosed.
func (x *Watcher) Close() {
	x.mu.Lock()
	x.closed = true
	if x.stop != nil {
		x.stop()
	}
	for _, s := range x.watched {
		for w := range s.watches {
			w.cancel(store.ErrClosed)
		}
	}
	x.mu.Unlock()
	x.polling.Wait()
}
