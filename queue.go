package sojourn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
)

// queue gathers this process's writers of one contended record, so that they
// share writes and do not defeat each other's.
type queue[T any] struct {
	mu      sync.Mutex
	waiters []*waiter[T] // in order; the first few may be in flight
	retired bool
}

type waiter[T any] struct {
	edit[T]
	ctx  context.Context
	done chan struct{}
	out  outcome[T]
	left bool // its caller has given up, so apply must not run
}

const (
	// maxStuck is how often a write may fail with no other write to blame.
	maxStuck = 50
	// maxStreak is how many writes a queue makes in a row before it leaves a gap
	// for other processes, which need a read and a write to get in.
	maxStreak = 32
)

// expected returns the value that the queued Updates will give a key.
func (t *table[T]) expected(key, name string, logins int64) (value, bool) {
	found, ok := t.queues.Load(key)
	if !ok {
		return value{}, false
	}
	q := found.(*queue[T])
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.expected(name, logins)
}

func (q *queue[T]) expected(name string, logins int64) (value, bool) {
	for _, w := range slices.Backward(q.waiters) {
		if w.swap != nil && w.swap.name == name && w.swap.logins == logins {
			return w.swap.to, true
		}
	}
	return value{}, false
}

func (t *table[T]) enqueue(ctx context.Context, key string, e edit[T]) (doc[T], error) {
	w := &waiter[T]{edit: e, ctx: ctx, done: make(chan struct{})}
	var q *queue[T]
	for q == nil {
		found, running := t.queues.LoadOrStore(key, new(queue[T]))
		q = found.(*queue[T])
		q.mu.Lock()
		if !running {
			go t.serve(key, q)
		}
		if q.retired {
			q.mu.Unlock()
			q = nil
		}
	}
	if s := e.swap; s != nil {
		if v, ok := q.expected(s.name, s.logins); ok && !v.equal(s.from) {
			q.mu.Unlock()
			return doc[T]{}, errStale
		}
	}
	q.waiters = append(q.waiters, w)
	q.mu.Unlock()

	var err error
	select {
	case <-w.done:
		return w.out.doc, panics.Resume(w.out.err)
	case <-ctx.Done():
		err = ctx.Err()
	case <-t.m.limit.Context(ctx).Done():
		err = context.DeadlineExceeded
	}
	q.mu.Lock()
	w.left, w.swap = true, nil
	q.mu.Unlock()
	return doc[T]{}, fmt.Errorf("sojourn: write record %s, behind its other writers: %w", key, err)
}

// serve writes for the queue until it is empty.
func (t *table[T]) serve(key string, q *queue[T]) {
	var d doc[T]
	var stuck, streak int
	for {
		ctx, edits := q.next(func() { t.queues.Delete(key) })
		if len(edits) == 0 {
			return
		}
		ctx = t.m.limit.Context(ctx)
		start, out := time.Now(), make([]outcome[T], len(edits))
		var base doc[T]
		err := panics.Catch(func() (err error) {
			if stuck > 0 {
				// Someone else's progress is no reason to give up.
				tried := d.version
				if d, err = t.read(ctx, key); d.version != tried {
					stuck = 0
				}
			}
			if base = d; err == nil {
				d, err = t.attempt(ctx, key, base, edits, out)
			}
			return err
		})
		took := min(time.Since(start), 50*time.Millisecond)
		if errors.Is(err, errRaced) && stuck < maxStuck {
			time.Sleep(rand.N(took + time.Duration(stuck)*time.Millisecond/2 + 1))
			d, stuck, streak = base, stuck+1, 0
			continue
		}
		q.finish(out, err)
		if err != nil {
			d = doc[T]{}
		}
		if stuck, streak = 0, streak+1; streak%maxStreak == 0 {
			time.Sleep(3 * took)
		}
	}
}

// next returns the edits of all who still wait. If there are none it retires q.
func (q *queue[T]) next(retire func()) (ctx context.Context, edits []edit[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiters = slices.DeleteFunc(q.waiters, func(w *waiter[T]) bool { return w.left })
	if len(q.waiters) == 0 {
		q.retired = true
		retire()
		return nil, nil
	}
	edits = make([]edit[T], len(q.waiters))
	for i, w := range q.waiters {
		edits[i] = edit[T]{confirm: w.confirm, apply: func(v *T, now int64) error {
			q.mu.Lock()
			defer q.mu.Unlock()
			if w.left {
				return errUnchanged
			}
			return panics.Catch(func() error { return w.apply(v, now) })
		}}
	}
	return q.waiters[0].ctx, edits
}

// finish answers the first len(out) waiters.
func (q *queue[T]) finish(out []outcome[T], err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(out)
	if errors.Is(err, context.DeadlineExceeded) {
		n = len(q.waiters) // The rest would wait out a second timeout.
	}
	broken := map[string]bool{}
	for i, w := range q.waiters[:n] {
		if w.out.err = err; err == nil {
			w.out = out[i]
		}
		if w.swap != nil {
			broken[w.swap.name] = w.out.err != nil
		}
		close(w.done)
	}
	q.waiters = slices.Delete(q.waiters, 0, n)
	// Updates that were built on a failed one will fail too: build on them no more.
	for _, w := range q.waiters {
		if w.swap != nil && broken[w.swap.name] {
			w.swap = nil
		}
	}
}
