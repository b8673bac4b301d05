package integration_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/kit/batch"
)

// narrowLink returns a hook that sends each call through the real batcher, over a link
// that carries so many a second, and a way to send a call of another process's.
func narrowLink(t *testing.T, capacity int) (_ hook, other func()) {
	var mu sync.Mutex
	var free time.Time
	link := batch.New(batch.Config[int, int]{Lanes: 2, Stops: batch.OnCancel, Run: func(ctx context.Context, calls []batch.Call[int, int]) error {
		mu.Lock()
		wait := max(time.Until(free), 0) + time.Duration(len(calls))*time.Second/time.Duration(capacity)
		free = time.Now().Add(wait)
		mu.Unlock()
		select {
		case <-time.After(wait):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}})
	t.Cleanup(link.Close)
	return func(c call, do func() error) error {
		if _, err := link.Do(c.ctx, 0); err != nil {
			return err
		}
		return do()
	}, func() { _, _ = link.Do(bg, 0) }
}

func TestOverloadEndsNoSessionEarly(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		var all, served []*Session
		for range 20 {
			all = append(all, p.loggedIn(newID()))
		}
		pass(28 * time.Minute)
		link, other := narrowLink(t, 100)
		p.around(link)
		var load sync.WaitGroup
		load.Go(func() {
			for range 150 * 200 {
				time.Sleep(time.Second / 150)
				load.Go(other)
			}
		})
		time.Sleep(10 * time.Second)
		for _, s := range all {
			if p.serve(visit(s.Token()), readOnly).status == http.StatusOK {
				served = append(served, s)
			}
		}
		load.Wait()
		pass(time.Minute)
		equal(t, "some were served", len(served) > 0, true)
		for _, s := range served {
			equal(t, "a session that was served lives", p.lives(s.ID()), true)
		}
		p.reports.take()
	})
}

func TestCloseFinishesWhatIsOwedOnASlowStore(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p, q := at.pair(Options{})
		all := make([]*Session, 3000)
		for i := range all {
			all[i] = p.saved()
		}
		pass(10 * time.Minute)
		for _, s := range all {
			p.load(s.Token())
		}
		link, _ := narrowLink(t, 100)
		p.around(link)
		check(p.Close())
		for _, s := range all {
			if left := q.storedTimeLeft(s); left < 25*time.Minute {
				t.Fatalf("a touch was lost: its session has %v left", left)
			}
		}
		p.reports.take()
	})
}

func TestALogoutIsNotRefusedWithATouch(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p, q := at.pair(Options{})
		s := p.loggedIn("user-1")
		pass(2 * time.Minute)
		p.serve(visit(s.Token()), func(exchange) {
			// The touch meets this write, and so starts the queue of the record's writers.
			check(writings["Save"](q.load(s.Token())))
			var calls atomic.Int64
			p.around(func(c call, do func() error) error {
				if inBackground(c) && calls.Add(1) > 1 {
					time.Sleep(150 * ms)
					return context.DeadlineExceeded
				}
				return do()
			})
		})
		pass(10 * ms)
		equal(t, "status", p.serve(visit(s.Token()), logOut).status, http.StatusOK)
		p.around(nil)
		p.settle()
		p.reports.take()
	})
}
