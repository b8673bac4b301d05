package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/priority"
)

// queue gathers this process's writers of one contended record, so that they
// share writes and do not defeat each other's.
type queue[T any] struct {
	mu      sync.Mutex
	waiters []*waiter[T] // in order; the first few may be in flight
	retired bool
}

type waiter[T any] struct {
	Edit[T]
	ctx   context.Context
	level priority.Level
	done  chan struct{}
	out   outcome[T]
	left  bool // its caller has given up, so Apply must not run
}

const (
	// maxFailures is how often a write may be refused with no other write to blame.
	maxFailures = 50
	// maxStreak is how many writes a queue makes in a row before it leaves a gap
	// for other processes, which need a read and a write to get in.
	maxStreak = 32
	// maxWait is how many of the slowest calls a writer waits for: a read and a write
	// of those before it, and its own two.
	maxWait = 4
)

// Swap is an edit that changes one part of a record from one value to another,
// with nil for none. The next Swap of that part may start from the newest one in
// the queue, expecting it to be stored, so that many fit one write. Each Apply must
// still check its own starting value.
type Swap struct {
	Part     Part
	From, To []byte
}

// Part names what a Swap changes. Writers see each other's values only within one
// generation of the record.
type Part struct {
	Name       string
	Generation int64
}

// ErrStale means that a Swap started from a value that is not the stored one.
var ErrStale = errors.New("sojourn: the value has changed")

// Contended reports whether writers of a record are queuing in this process.
func (t *Table[T]) Contended(key string) bool {
	_, queued := t.queues.Load(key)
	return queued
}

// Expected returns the value that the queued Swaps will give a part, if there are any.
func (t *Table[T]) Expected(key string, part Part) ([]byte, bool) {
	found, ok := t.queues.Load(key)
	if !ok {
		return nil, false
	}
	q := found.(*queue[T])
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.expected(part)
}

func (q *queue[T]) expected(part Part) ([]byte, bool) {
	for _, w := range slices.Backward(q.waiters) {
		if w.Swap != nil && w.Swap.Part == part {
			return w.Swap.To, true
		}
	}
	return nil, false
}

// lockQueue returns the queue of a key with its lock held, and starts it from base if need be.
func (t *Table[T]) lockQueue(key string, base Row[T]) *queue[T] {
	for {
		fresh := new(queue[T])
		fresh.mu.Lock()
		found, running := t.queues.LoadOrStore(key, fresh)
		if !running {
			go t.serve(key, fresh, base)
			return fresh
		}
		q := found.(*queue[T])
		q.mu.Lock()
		if !q.retired {
			return q
		}
		q.mu.Unlock()
	}
}

func (t *Table[T]) enqueue(ctx context.Context, key string, base Row[T], e Edit[T]) outcome[T] {
	w := &waiter[T]{Edit: e, ctx: ctx, level: priority.Of(ctx), done: make(chan struct{})}
	q := t.lockQueue(key, base)
	if s := e.Swap; s != nil {
		if v, ok := q.expected(s.Part); ok && ((v == nil) != (s.From == nil) || !bytes.Equal(v, s.From)) {
			q.mu.Unlock()
			return outcome[T]{err: ErrStale}
		}
	}
	q.waiters = append(q.waiters, w)
	q.mu.Unlock()

	var err error
	select {
	case <-w.done:
		return outcome[T]{w.out.row, panics.Resume(w.out.err)}
	case <-detach.Cancelled(ctx):
		err = ctx.Err()
	case <-time.After(maxWait * t.limit.Duration):
		err = context.DeadlineExceeded
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	w.left, w.Swap = true, nil
	return outcome[T]{err: fmt.Errorf("sojourn: write record %s, behind its other writers: %w", key, err)}
}

// serve writes for the queue until it is empty.
func (t *Table[T]) serve(key string, q *queue[T], row Row[T]) {
	var failures, streak int
	for {
		ctx, edits := q.next(func() { t.queues.Delete(key) })
		if len(edits) == 0 {
			return
		}
		ctx = t.Detach(ctx)
		start, out := time.Now(), make([]outcome[T], len(edits))
		var next Row[T]
		err := panics.Catch(func() (err error) {
			if failures > 0 {
				tried := row.version
				if row, err = t.Read(ctx, key); err != nil {
					return err
				}
				if row.version != tried {
					failures = 0 // Someone else's progress is no reason to give up.
				}
			}
			next, err = t.attempt(ctx, key, row, edits, out)
			return err
		})
		took := min(time.Since(start), 50*time.Millisecond)
		if errors.Is(err, errRaced) && failures < maxFailures {
			time.Sleep(rand.N(took + time.Duration(failures)*time.Millisecond/2 + 1))
			failures, streak = failures+1, 0
			continue
		}
		q.finish(out, priority.Of(ctx), err)
		row, failures, streak = next, 0, streak+1
		if streak%maxStreak == 0 {
			time.Sleep(3 * took)
		}
	}
}

// next returns the edits of all who still wait. If there are none it retires q.
func (q *queue[T]) next(retire func()) (ctx context.Context, edits []Edit[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter[T]) bool { return w.left })
	if len(q.waiters) == 0 {
		q.retired = true
		retire()
		return nil, nil
	}
	edits = make([]Edit[T], len(q.waiters))
	for i, w := range q.waiters {
		edits[i] = Edit[T]{Confirm: w.Confirm, Apply: func(v *T, now int64) error {
			q.mu.Lock()
			defer q.mu.Unlock()
			if w.left {
				return ErrUnchanged
			}
			return w.Apply(v, now)
		}}
	}
	// No writer is refused for having shared a write with one that matters less.
	return slices.MaxFunc(q.waiters, func(a, b *waiter[T]) int { return cmp.Compare(a.level, b.level) }).ctx, edits
}

// finish answers the first len(out) waiters, whose write had a level.
func (q *queue[T]) finish(out []outcome[T], level priority.Level, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(out)
	for n < len(q.waiters) && q.waiters[n].level <= level && errors.Is(err, context.DeadlineExceeded) {
		n++ // It would wait out a second timeout.
	}
	failed := map[Part]bool{}
	for i, w := range q.waiters[:n] {
		w.out.err = err
		if err == nil {
			w.out = out[i]
		}
		if w.Swap != nil {
			failed[w.Swap.Part] = w.out.err != nil
		}
		close(w.done)
	}
	q.waiters = slices.Delete(q.waiters, 0, n)
	// Swaps that were built on a failed one will fail too: build on them no more.
	for _, w := range q.waiters {
		if w.Swap != nil && failed[w.Swap.Part] {
			w.Swap = nil
		}
	}
}
