// Package batch sends the calls that are already waiting in one round trip.
//
// Nothing waits for a timer: a call leaves at once if a lane is free, and
// otherwise with all the others that have gathered when one comes free. A call
// never joins a batch that has left, so a read cannot miss a write that ended
// before it began.
package batch

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/panics"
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
	cfg     Config[In, Out]
	timeout error
	limit   detach.Limit // ends a lone call, with no timer of its own
	running sync.WaitGroup

	mu       sync.Mutex
	queue    []*batch[In, Out] // not yet sent, oldest first
	busy     int               // lanes in use
	lastSize int               // calls in the last batch that was sent
	spare    []Call[In, Out]   // room for a lone call
	closed   bool
}

type batch[In, Out any] struct {
	// ctx ends when the batch is answered or out of time, so one channel and
	// one timer serve all its callers.
	ctx      detach.Fixed
	cancel   context.CancelFunc
	formed   time.Time
	calls    []Call[In, Out]
	keys     map[string]struct{}
	bytes    int
	err      error
	answered atomic.Bool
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
	return &Batcher[In, Out]{
		cfg:     cfg,
		limit:   detach.Limit{Duration: cfg.Timeout},
		timeout: fmt.Errorf("store: no answer within %v (read_timeout): %w", cfg.Timeout, context.DeadlineExceeded),
	}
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
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return out, store.ErrClosed
	}
	// A free lane is for this call, unless a batch is already about to leave.
	free := b.busy < b.lanes() && len(b.queue) == 0
	if free {
		b.busy++
		b.running.Add(1)
		if b.lastSize <= 1 && (b.cfg.Stops == OnCancel || b.cfg.Stops == AtDeadline && done == nil) {
			calls := append(b.spare, Call[In, Out]{In: in})
			b.spare = nil
			b.mu.Unlock()
			return b.alone(ctx, done != nil, calls)
		}
	}
	bt, i := b.join(in)
	b.mu.Unlock()
	if free {
		go b.work()
	}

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
func (b *Batcher[In, Out]) alone(ctx context.Context, cancellable bool, calls []Call[In, Out]) (out Out, err error) {
	defer func() {
		clear(calls)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spare = calls[:0]
		if len(b.queue) > 0 {
			go b.work()
		} else {
			b.leave()
		}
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

// join adds a call to the newest batch, or to a new one. b.mu is held.
func (b *Batcher[In, Out]) join(in In) (*batch[In, Out], int) {
	var key string
	if b.cfg.Key != nil {
		key = b.cfg.Key(in)
	}
	var bt *batch[In, Out]
	if n := len(b.queue); n > 0 && b.fits(b.queue[n-1], key) {
		bt = b.queue[n-1]
	} else {
		// Behind a stalled lane, only batches that still have callers are kept.
		for len(b.queue) > 0 && b.queue[0].ctx.Err() != nil {
			b.pop()
		}
		bt = &batch[In, Out]{formed: time.Now(), calls: make([]Call[In, Out], 0, b.lastSize+b.lastSize/4+1)}
		bt.ctx.Context, bt.cancel = context.WithDeadline(context.Background(), bt.formed.Add(b.cfg.Timeout).Add(b.cfg.Timeout/detach.Slack))
		if b.cfg.Key != nil {
			bt.keys = make(map[string]struct{}, b.lastSize)
		}
		b.queue = append(b.queue, bt)
	}
	if b.cfg.Key != nil {
		bt.keys[key] = struct{}{}
	}
	if b.cfg.Size != nil {
		bt.bytes += b.cfg.Size(in)
	}
	bt.calls = append(bt.calls, Call[In, Out]{In: in})
	return bt, len(bt.calls) - 1
}

func (b *Batcher[In, Out]) fits(bt *batch[In, Out], key string) bool {
	_, taken := bt.keys[key]
	// Callers share the batch's deadline, so a latecomer starts a new one.
	return !taken && len(bt.calls) < b.cfg.MaxCalls && bt.bytes < MaxBytes && time.Since(bt.formed) < b.cfg.Timeout/detach.Slack
}

func (b *Batcher[In, Out]) pop() *batch[In, Out] {
	bt := b.queue[0]
	b.queue[0] = nil
	b.queue = b.queue[1:]
	return bt
}

// lanes returns how many lanes are open. b.mu is held.
func (b *Batcher[In, Out]) lanes() int {
	if b.cfg.Crowd > 0 && b.lastSize >= b.cfg.Crowd && len(b.queue) <= 1 {
		return 1
	}
	return b.cfg.Lanes
}

// leave frees a lane. b.mu is held.
func (b *Batcher[In, Out]) leave() {
	b.busy--
	b.running.Done()
}

// work sends batches in a lane already taken, until none is left.
func (b *Batcher[In, Out]) work() {
	var room [4]*batch[In, Out]
	for {
		// Callers that are ready to run, those just answered above all, get to
		// add their calls first. With none ready this returns at once.
		runtime.Gosched()
		b.mu.Lock()
		if len(b.queue) == 0 || b.busy > b.lanes() {
			b.leave()
			b.mu.Unlock()
			return
		}
		group := b.popGroup(room[:0])
		if len(b.queue) > 0 && b.busy < b.lanes() {
			b.busy++
			b.running.Add(1)
			go b.work()
		}
		b.mu.Unlock()
		b.send(group)
	}
}

// popGroup takes the oldest batch, and those after it that only their deadlines
// kept apart from it. It leaves out any that are out of time. b.mu is held.
func (b *Batcher[In, Out]) popGroup(group []*batch[In, Out]) []*batch[In, Out] {
	calls, bytes := 0, 0
	for len(b.queue) > 0 {
		next := b.queue[0]
		if len(group) > 0 && (calls+len(next.calls) > b.cfg.MaxCalls || bytes+next.bytes > MaxBytes || slices.ContainsFunc(group, next.sharesKey)) {
			break
		}
		if b.pop().ctx.Err() == nil {
			group, calls, bytes = append(group, next), calls+len(next.calls), bytes+next.bytes
		}
	}
	b.lastSize = calls
	return group
}

func (bt *batch[In, Out]) sharesKey(other *batch[In, Out]) bool {
	for key := range bt.keys {
		if _, ok := other.keys[key]; ok {
			return true
		}
	}
	return false
}

// send makes one round trip for a group, under the last of its deadlines.
func (b *Batcher[In, Out]) send(group []*batch[In, Out]) {
	if len(group) == 0 {
		return
	}
	ctx, calls := &group[len(group)-1].ctx, slices.Clip(group[0].calls)
	for _, bt := range group[1:] {
		calls = append(calls, bt.calls...)
	}
	// The application's code runs in its own client's hooks, and in TLS callbacks.
	err := panics.Catch(func() error { return b.cfg.Run(ctx, calls) })
	answered := err == nil || ended(ctx) == nil
	for _, bt := range group {
		if len(group) > 1 {
			calls = calls[copy(bt.calls, calls):]
		}
		bt.err = err
		bt.answered.Store(answered)
		bt.cancel()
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
