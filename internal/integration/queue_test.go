package integration_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func (p *process) loadMany(token string, n int) (all []*Session) {
	for range n {
		all = append(all, p.load(token))
	}
	return all
}

func TestWritersOfOneSessionShareWrites(t *testing.T) {
	// Each writer has one try of its own. Unshared, the rest would take over 1,000.
	const writers, most = 50, 50 + 25
	for name, write := range map[string]func(*Session, int){
		"Set":    func(s *Session, i int) { check(numbered(i).Set(s, 1)); check(s.Save(bg)) },
		"Update": func(s *Session, _ int) { must(numbered(0).Update(bg, s, increment)) },
	} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, at site) {
				p := at.start(Options{})
				token := p.saved().Token()
				views := p.loadMany(token, writers)
				p.around(latency(ms))
				atMost(t, "calls", p.cost(func() { together(t, writers, func(i int) { write(views[i], i) }) }).calls(), most)
				s, sum := p.load(token), 0
				for i := range writers {
					sum += must(numbered(i).Get(s))
				}
				equal(t, "writes kept", sum, writers)
			})
		})
	}
}

func TestManyWritersInManyProcessesAllSucceed(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		var all []*process
		for range 4 {
			p := at.start(Options{})
			p.around(latency(2 * ms))
			all = append(all, p)
		}
		token := all[0].saved().Token()
		together(t, 500, func(i int) {
			res := all[i%4].serve(visit(token), func(x exchange) {
				if i%5 == 0 {
					must(counter.Update(x.ctx, x.s, increment))
				}
				check(numbered(i).Set(x.s, i))
			})
			equal(t, "status", res.status, 200)
		})
		s := all[0].load(token)
		equal(t, "keys", len(s.Keys()), 502)
		equal(t, "counter", must(counter.Get(s)), 100)
	})
}

func TestLostRepliesNeverRepeatAnUpdate(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		views := p.loadMany(token, 60)
		var stored atomic.Int64
		p.around(func(c call, do func() error) error {
			err := latency(ms)(c, do)
			if err == nil && c.writes() && stored.Add(1)%2 == 0 {
				return errOutage
			}
			return err
		})
		log := Key[[]int]("log")
		var done collected[int]
		together(t, len(views), func(i int) {
			time.Sleep(time.Duration(i) * ms / 4)
			if _, err := log.Update(bg, views[i], func(l *[]int) error { *l = append(*l, i); return nil }); err == nil {
				done.add(i)
			} else {
				wantErr(t, "Update", err, errOutage)
			}
		})
		applied, succeeded := slices.Sorted(slices.Values(must(log.Get(p.load(token))))), done.take()
		equal(t, "some succeeded and some failed", len(succeeded) > 0 && len(succeeded) < len(views), true)
		equal(t, "updates applied", applied, slices.Compact(slices.Clone(applied)))
		for _, i := range succeeded {
			equal(t, "an update that succeeded was applied", slices.Contains(applied, i), true)
		}
	})
}

func TestWriterThatGivesUpFailsAlone(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		views := p.loadMany(s.Token(), 3)
		must(counter.Update(bg, s, increment)) // Each view's first try will conflict.
		p.around(latency(100 * ms))
		together(t, 3, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			check(numbered(i).Set(views[i], i))
			if i > 0 {
				check(views[i].Save(bg))
				return
			}
			ctx, cancel := context.WithTimeout(bg, 110*ms)
			defer cancel()
			wantErr(t, "Save", views[i].Save(ctx), context.DeadlineExceeded)
		})
		equal(t, "keys", p.load(s.Token()).Keys(), []string{"colour", "counter", "key-1", "key-2"})
	})
}

func TestStallUnderQueuedWritersEndsForAll(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		views := p.loadMany(s.Token(), 20)
		must(counter.Update(bg, s, increment))
		p.around(func(c call, do func() error) error {
			if c.writes() {
				return do()
			}
			return stallAll(c, do)
		})
		start := time.Now()
		together(t, len(views), func(i int) {
			time.Sleep(time.Duration(i) * ms)
			check(numbered(i).Set(views[i], i))
			wantErr(t, "Save", views[i].Save(bg), context.DeadlineExceeded)
		})
		atMost(t, "seconds", int(time.Since(start)/time.Second), 6)
		p.around(nil)
		pass(10 * time.Second)
		check(views[0].Save(bg))
	})
}
