package integration_test

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/store"
)

// call is one call to a store.
type call struct {
	ctx     context.Context
	op, key string
}

func (c call) writes() bool { return c.op == "Create" || c.op == "Replace" || c.op == "Delete" }

// hook stands around a call, which do makes.
type hook func(c call, do func() error) error

// spy counts a process's calls to its store, and can stand around each.
type spy struct {
	raw           store.Store // the store itself, unobserved
	hook          atomic.Pointer[hook]
	reads, writes atomic.Int64 // each record of a listing is a read
	noVersions    bool         // answer writes with version 0, as memcached may
}

// around sets the hook, or with nil removes it.
func (s *spy) around(h hook) { s.hook.Store(&h) }

func (s *spy) run(c call, do func() error) error {
	if c.writes() {
		s.writes.Add(1)
	} else {
		s.reads.Add(1)
	}
	if h := s.hook.Load(); h != nil && *h != nil {
		return (*h)(c, do)
	}
	return do()
}

type cost struct{ reads, writes int }

func (c cost) calls() int { return c.reads + c.writes }

func (s *spy) cost(fn func()) cost {
	reads, writes := s.reads.Load(), s.writes.Load()
	fn()
	return cost{int(s.reads.Load() - reads), int(s.writes.Load() - writes)}
}

// cost also counts the calls that fn leaves to the background.
func (p *process) cost(fn func()) cost {
	p.settle()
	return p.spy.cost(func() { fn(); p.settle() })
}

// interleave holds op up at its nth call to the store, from 0, while other runs.
// If op makes no such call, other runs after it, and the result is false.
func (p *process) interleave(n int, op, other func()) (reached bool) {
	p.settle()
	var calls atomic.Int64
	held, release, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	p.around(func(_ call, do func() error) error {
		if calls.Add(1) == int64(n)+1 {
			close(held)
			<-release
		}
		return do()
	})
	go func() {
		defer close(done)
		defer catch(p.t)
		op()
		p.settle()
	}()
	defer func() { close(release); <-done; p.around(nil) }()
	select {
	case <-held:
		reached = true
	case <-done:
	}
	other()
	return reached
}

// eachGap calls try(0), try(1) and so on, for as long as it returns true.
func eachGap(try func(n int) bool) {
	for n := 0; try(n); {
		n++
	}
}

// crossings tries, for every i and j: a's work stops at its call i, b's runs up to
// its call j, a's finishes, and then b's does.
func crossings(a, b *process, prepare func() (ofA, ofB, verify func())) {
	eachGap(func(i int) (heldA bool) {
		eachGap(func(j int) (heldB bool) {
			ofA, ofB, verify := prepare()
			doneA, doneB, stoppedB := make(chan struct{}), make(chan struct{}), make(chan struct{})
			heldA = a.interleave(i, func() { defer close(doneA); ofA() }, func() {
				go func() {
					defer close(doneB)
					heldB = b.interleave(j, ofB, func() { close(stoppedB); <-doneA })
				}()
				<-stoppedB
			})
			<-doneB
			verify()
			return heldB
		})
		return heldA
	})
}

func refuseAll(call, func() error) error { return errOutage }

func stallAll(c call, _ func() error) error {
	<-c.ctx.Done()
	return c.ctx.Err()
}

func failWrites(err error) hook {
	return func(c call, do func() error) error {
		if c.writes() {
			return err
		}
		return do()
	}
}

// loseReplies makes each write, and then fails it if it succeeded.
func loseReplies(c call, do func() error) error {
	if err := do(); err != nil || !c.writes() {
		return err
	}
	return errOutage
}

// latency makes each call take d, half on the way out and half on the way back.
func latency(d time.Duration) hook {
	return func(_ call, do func() error) error {
		time.Sleep(d / 2)
		defer time.Sleep(d / 2)
		return do()
	}
}

type spiedStore struct {
	store.Store
	spy *spy
}

func spied[T any](s *spy, c call, fn func() (T, error)) (v T, err error) {
	err = s.run(c, func() (err error) { v, err = fn(); return err })
	return v, err
}

func (s spiedStore) Get(ctx context.Context, key string) (store.Record, error) {
	return spied(s.spy, call{ctx, "Get", key}, func() (store.Record, error) { return s.Store.Get(ctx, key) })
}

func (s spiedStore) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return s.write(call{ctx, "Create", r.Key}, s.Store.Create, r)
}

func (s spiedStore) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	return s.write(call{ctx, "Replace", r.Key}, s.Store.Replace, r)
}

func (s spiedStore) write(c call, fn func(context.Context, store.Record) (store.Version, error), r store.Record) (store.Version, error) {
	v, err := spied(s.spy, c, func() (store.Version, error) { return fn(c.ctx, r) })
	if err != nil || s.spy.noVersions {
		return 0, err
	}
	return v, nil
}

func (s spiedStore) Delete(ctx context.Context, key string, v store.Version) error {
	return s.spy.run(call{ctx, "Delete", key}, func() error { return s.Store.Delete(ctx, key, v) })
}

func (s spiedStore) Purge(ctx context.Context) (int, error) {
	return spied(s.spy, call{ctx, "Purge", ""}, func() (int, error) { return s.Store.Purge(ctx) })
}

func (s spiedStore) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return s.list(call{ctx, "Scan", prefix}, s.Store.Scan(ctx, prefix))
}

func (s spiedStore) Due(ctx context.Context, now time.Time) iter.Seq2[store.Record, error] {
	return s.list(call{ctx, "Due", ""}, s.Store.Due(ctx, now))
}

func (s spiedStore) list(c call, all iter.Seq2[store.Record, error]) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		if err := s.spy.run(c, func() error { return nil }); err != nil {
			yield(store.Record{}, err)
			return
		}
		for r, err := range all {
			if s.spy.reads.Add(1); !yield(r, err) {
				return
			}
		}
	}
}
