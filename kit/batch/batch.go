// Package batch sends the calls that are already waiting in one round trip.
//
// Nothing waits for a timer: a call leaves at once if a lane is free, and
// otherwise with all the others that have gathered when one comes free. A call
// never joins a batch that has left, so a read cannot miss a write that ended
// before it began.
//
// When more calls come than the server can answer, it refuses the excess: see [overload].
package batch

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// Call is one caller's part of a batch. Run sets Out or Err.
type Call[In, Out any] struct {
	In  In
	Out Out
	Err error
}

// Config describes a kind of call.
type Config[In, Out any] struct {
	// Run makes the round trip, and should end with ctx. An error is every
	// call's; one call's own failure goes in its Err. Run keeps no part of
	// calls. It may still be reading an In after that caller has given up, so
	// an In must not hold a slice that the backend's caller owns.
	Run func(ctx context.Context, calls []Call[In, Out]) error
	// Timeout bounds each call, its wait for a lane included. Calls share timers,
	// so one may run over by a little (see detach.Slack). It is
	// dsn.DefaultReadTimeout by default.
	Timeout time.Duration
	// Lanes is how many batches may be under way at once; 1 by default.
	Lanes int
	// Crowd, if set, leaves one lane open while batches hold that many calls,
	// until they overflow. It suits a server for which a round trip costs as much
	// as many calls: under load, a second lane would only halve each batch.
	Crowd int
	// Distance, if set, opens more lanes for as long as the server is far away. The
	// batchers of one server share it.
	Distance *Distance
	// MaxCalls is the most calls in a batch; 256 by default.
	MaxCalls int
	// Key, if set, keeps calls with one key in separate batches.
	Key func(In) string
	// Size, if set, closes a batch once it holds MaxBytes.
	Size func(In) int
	// Stops says how Run heeds its context. A lone caller makes its own call, which
	// saves a hand-over, wherever that cannot keep it waiting too long.
	Stops Stops
}

// Stops is when a Run that is under way returns early.
type Stops byte

// The ways in which a Run can be stopped.
const (
	AtDeadline Stops = iota // at its context's deadline
	OnCancel                // also when its context is cancelled
	Never                   // not at all
)

// MaxBytes is the size at which a batch takes no more calls.
const MaxBytes = 4 << 20

// Batcher joins concurrent calls. It holds goroutines only while it has work.
type Batcher[In, Out any] struct {
	cfg              Config[In, Out]
	timeout, refusal error
	limit            detach.Limit // ends a lone call, with no timer of its own
	running          sync.WaitGroup

	mu       sync.Mutex
	queue    queue[In, Out]
	overload overload
	busy     int             // lanes in use
	leaving  int             // those that are about to take a batch
	sent     int             // calls in the lanes in use
	spare    []Call[In, Out] // room for a lone call
	closed   bool
}

// New returns a Batcher for one kind of call.
func New[In, Out any](cfg Config[In, Out]) *Batcher[In, Out] {
	cfg.Lanes = max(cfg.Lanes, 1)
	if cfg.Timeout <= 0 {
		cfg.Timeout = dsn.DefaultReadTimeout
	}
	if cfg.MaxCalls <= 0 {
		cfg.MaxCalls = 256
	}
	b := &Batcher[In, Out]{
		cfg:      cfg,
		limit:    detach.Limit{Duration: cfg.Timeout},
		timeout:  fmt.Errorf("store: no answer within %v (read_timeout): %w", cfg.Timeout, context.DeadlineExceeded),
		refusal:  fmt.Errorf("store: overloaded: more calls are waiting than the server can answer within %v (read_timeout), so this one was not sent: %w", cfg.Timeout, context.DeadlineExceeded),
		overload: overload{timeout: cfg.Timeout, lanes: cfg.Lanes, maxCalls: cfg.MaxCalls, limit: cfg.MaxCalls},
	}
	b.queue.cfg = &b.cfg
	return b
}

// Do makes one call. If ctx ends first, the call may still be sent.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In) (out Out, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	var done <-chan struct{}
	if !detach.Outlasts(ctx, b.cfg.Timeout) {
		done = ctx.Done()
	}
	level := priority.Of(ctx)
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return out, store.ErrClosed
	}
	ownCall := b.cfg.Stops == OnCancel || b.cfg.Stops == AtDeadline && done == nil
	if ownCall && b.queue.calls == 0 && b.queue.lastSize <= 1 && b.busy < b.lanes(level != priority.Background) {
		calls := append(b.spare, Call[In, Out]{In: in})
		b.spare, b.busy, b.sent = nil, b.busy+1, b.sent+1
		b.running.Add(1)
		underWay := b.sent
		b.mu.Unlock()
		return b.alone(ctx, done != nil, calls, underWay)
	}
	bt, i := b.queue.join(in, level, b.overload.limit)
	b.shed()
	b.openLane()
	b.mu.Unlock()

	if done == nil {
		<-bt.ctx.Done()
	} else {
		select {
		case <-bt.ctx.Done():
		case <-done:
			return out, ctx.Err()
		}
	}
	switch {
	case !bt.answered.Load():
		return out, b.timeout
	case bt.err != nil:
		return out, panics.Resume(bt.err)
	}
	return bt.calls[i].Out, bt.calls[i].Err
}

// alone makes a call on its caller's goroutine, in a lane already taken.
func (b *Batcher[In, Out]) alone(ctx context.Context, cancellable bool, calls []Call[In, Out], underWay int) (out Out, err error) {
	t := roundTrip{calls: 1, underWay: underWay, formed: time.Now()}
	t.sent = t.formed
	defer func() {
		clear(calls)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spare = calls[:0]
		b.observe(t)
		b.closeLane()
	}()
	var limited context.Context
	if cancellable {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, b.cfg.Timeout)
		defer cancel()
	} else {
		limited = b.limit.Shared()
	}
	switch err = b.cfg.Run(limited, calls); {
	case err == nil:
		return calls[0].Out, calls[0].Err
	case ended(ctx) != nil:
		return out, ended(ctx)
	case ended(limited) != nil:
		t.timedOut = true
		return out, b.timeout
	}
	return out, err
}

// ended is ctx.Err, but also knows of a deadline that a connection has noticed
// before the context's own timer has.
func ended(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return err
}

// work sends batches in a lane already taken, until none is left.
func (b *Batcher[In, Out]) work() {
	var room [4]*batch[In, Out]
	for {
		// Callers that are ready to run, those just answered above all, get to
		// add their calls first. With none ready this returns at once.
		runtime.Gosched()
		b.mu.Lock()
		b.leaving--
		b.shed()
		if b.queue.calls == 0 || b.busy > b.lanes(b.queue.awaited()) {
			b.closeLane()
			b.mu.Unlock()
			return
		}
		group := b.queue.popGroup(room[:0], b.overload.limit)
		b.sent += b.queue.lastSize
		underWay := b.sent
		b.openLane()
		b.mu.Unlock()

		t, err := b.send(group)
		t.underWay = underWay
		b.mu.Lock()
		b.observe(t)
		b.leaving++
		b.mu.Unlock()
		for _, bt := range group {
			if t.timedOut {
				bt.cancel()
			} else {
				bt.answer(err)
			}
		}
	}
}

// send makes one round trip for a group, under the last of its deadlines.
func (b *Batcher[In, Out]) send(group []*batch[In, Out]) (roundTrip, error) {
	if len(group) == 0 {
		return roundTrip{}, nil
	}
	byAge := func(a, b *batch[In, Out]) int { return a.formed.Compare(b.formed) }
	ctx, calls := &slices.MaxFunc(group, byAge).ctx, slices.Clip(group[0].calls)
	for _, bt := range group[1:] {
		calls = append(calls, bt.calls...)
	}
	t := roundTrip{calls: len(calls), formed: slices.MinFunc(group, byAge).formed, sent: time.Now()}
	// The application's code runs in its own client's hooks, and in TLS callbacks.
	err := panics.Catch(func() error { return b.cfg.Run(ctx, calls) })
	t.timedOut = err != nil && ended(ctx) != nil
	if len(group) > 1 {
		for _, bt := range group {
			calls = calls[copy(bt.calls, calls):]
		}
	}
	return t, err
}

// The rest, but for Close, is called under the lock.

// lanes returns how many lanes are open. awaited says that someone waits for the next batch.
func (b *Batcher[In, Out]) lanes(awaited bool) int {
	switch c := &b.cfg; {
	case b.overload.refusing():
		return c.Lanes
	case awaited && c.Distance.far() && b.sent < b.overload.limit:
		// These cut the waiting, and must not add much to what can pile up at the server.
		return max(c.Lanes, c.Distance.Lanes)
	case c.Crowd > 0 && b.queue.lastSize >= c.Crowd && !b.queue.overflows():
		return 1
	}
	return b.cfg.Lanes
}

// openLane starts a lane for the calls that are waiting, unless one is about to take them.
func (b *Batcher[In, Out]) openLane() {
	if b.queue.calls > 0 && b.leaving == 0 && b.busy < b.lanes(b.queue.awaited()) {
		b.busy++
		b.leaving++
		b.running.Add(1)
		go b.work()
	}
}

func (b *Batcher[In, Out]) closeLane() {
	if b.busy--; b.busy == 0 && b.queue.calls == 0 {
		b.overload.idle()
	}
	b.openLane()
	b.running.Done()
}

func (b *Batcher[In, Out]) observe(t roundTrip) {
	if t.calls > 0 {
		t.ended = time.Now()
		b.sent -= t.calls
		b.cfg.Distance.observe(t.took())
		b.overload.observe(t, b.queue.calls)
	}
}

func (b *Batcher[In, Out]) shed() {
	if o := &b.overload; o.refusing() && b.queue.shed(o.patience(), o.limit, b.refusal) {
		o.refused = time.Now()
	}
}

// Close makes later calls return store.ErrClosed, and waits for those that have
// begun, each of which ends within the timeout.
func (b *Batcher[In, Out]) Close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.running.Wait()
}
