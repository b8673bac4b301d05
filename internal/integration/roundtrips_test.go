package integration_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

func inBackground(c call) bool { return priority.Of(c.ctx) == priority.Background }

// waits returns how many calls fn waits for. The background's are held until it returns.
func (p *process) waits(fn func()) int {
	p.settle()
	var calls collected[call]
	done := make(chan struct{})
	p.around(func(c call, do func() error) error {
		if inBackground(c) {
			<-done
		} else {
			calls.add(c)
		}
		return do()
	})
	fn()
	close(done)
	p.settle()
	p.around(nil)
	return len(calls.take())
}

// age makes a signed-in session look as if it was stored that much earlier.
func (p *process) age(s *Session, by time.Duration) {
	stored := must(p.raw.Get(bg, s.ID()))
	_, body, err := table.Split(stored.Value)
	r, _ := record.Decode(must(body, err))
	for _, at := range []*int64{&r.Created, &r.Seen, &r.Listing.At, &r.Listing.Until} {
		*at -= by.Milliseconds()
	}
	p.plant(s.ID(), r.Encode(new(record.Policy), wire.Begin(nil, wire.Session), clock.NowMillis()).Value)
}

func TestAVisitWaitsForOneCallOrTwo(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p, look := at.start(Options{}), 0
		if mayLose := strings.HasPrefix(at.dsn, "memcache") || strings.Contains(at.dsn, "cluster:"); mayLose {
			look = 1
		}
		equal(t, "the store keeps its records", store.KeepsRecords(p.raw), look == 0)
		for _, c := range []struct {
			name  string
			do    func(exchange)
			calls int
		}{{"read", readOnly, 1}, {"write", paint("green"), 2}, {"logout", logOut, 2}} {
			// After the first a touch is due, and after the second also a write to the user's list.
			for _, pauses := range [][]time.Duration{{2 * time.Minute}, {20 * time.Minute, 20 * time.Minute}} {
				s := p.loggedIn(newID())
				check(pages.Put(bg, s, "/", "home", 0))
				for i, pause := range pauses {
					p.age(s, pause)
					if i < len(pauses)-1 {
						p.serve(visit(s.Token()), readOnly)
						p.settle()
					}
				}
				what := fmt.Sprint("a ", c.name, " after ", pauses)
				equal(t, "calls of "+what, p.waits(func() { equal(t, "status", p.serve(visit(s.Token()), c.do).status, 200) }), c.calls+look)
				if c.name == "logout" {
					equal(t, "left by "+what, p.has(s.ID()) || p.has(wire.UserListKey(s.User())) || p.has(wire.CacheIndexKey(s.ID())), false)
				} else {
					equal(t, "extended by "+what, time.Until(must(p.Lookup(bg, s.ID())).Info().Ends) > 30*time.Minute, true)
				}
			}
		}
	})
}

// roundTrips returns how many calls fn waits for in turn, by a clock on which each takes a millisecond.
func (p *process) roundTrips(fn func()) int {
	p.settle()
	p.around(latency(ms))
	defer p.around(nil)
	start := time.Now()
	fn()
	return int(time.Since(start) / ms)
}

func TestALoginWaitsForFourRoundTrips(t *testing.T) {
	for _, limit := range []int{1, 3, 64, 100, 1000} {
		timed(t, func(t *testing.T, at site) {
			p := at.start(Options{MaxUserSessions: limit})
			for range min(limit, 100) {
				p.loggedIn("user-1")
			}
			for name, start := range map[string]func() *Session{
				"no session":     p.NewSession,
				"a cart":         p.saved,
				"the same user":  func() *Session { return p.loggedIn("user-1") },
				"another user's": func() *Session { return p.loggedIn("user-2") },
				"a cache":        func() *Session { s := p.saved(); check(pages.Put(bg, s, "/", "home", 0)); return s },
			} {
				if limit == 64 && name != "no session" {
					continue
				}
				token, load := start().Token(), 1
				if token == "" {
					load = 0
				}
				pass(2 * time.Minute)
				trips := p.roundTrips(func() { token = p.serve(visit(token), logIn("user-1")).token() })
				atMost(t, fmt.Sprintf("round trips from %s, with a limit of %d", name, limit), trips, load+4)
				atMost(t, "sessions", len(must(p.UserSessions(bg, "user-1"))), limit)
				equal(t, "round trips of the next read", p.roundTrips(func() { p.serve(visit(token), readOnly) }), 1)
			}
		})
	}
}

func TestATouchRidesOnASave(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.loggedIn("user-1").Token()
		pass(2 * time.Minute)
		equal(t, "a request's cost", p.cost(func() { p.serve(visit(token), paint("green")) }), cost{1, 1})
		pass(2 * time.Minute)
		equal(t, "a job's cost", p.cost(func() { check(writings["Save"](p.load(token))) }), cost{1, 1})

		// A page's parallel requests share it, and the readers' do not defeat the writer's.
		pass(2 * time.Minute)
		var loaded, read sync.WaitGroup
		loaded.Add(6)
		read.Add(5)
		equal(t, "six requests' cost", p.cost(func() {
			together(t, 6, func(i int) {
				p.serve(visit(token), func(x exchange) {
					loaded.Done()
					if loaded.Wait(); i == 0 {
						read.Wait()
						paint("blue")(x)
					}
				})
				if i > 0 {
					read.Done()
				}
			})
		}), cost{6, 1})
	})
}
