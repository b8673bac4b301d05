//go:build linux || darwin

package faults

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sojourn/sojourn/store"
)

// TestMemoryRefusing fills servers that refuse writes when they are full.
func TestMemoryRefusing(t *testing.T) {
	overlap(t)
	for _, c := range redisClients {
		t.Run(c.scheme, func(t *testing.T) {
			t.Parallel()
			s := c.standalone(t)
			r := newRig(t, s, patient(s.dsn), 2, nil)
			testFull(r, 20<<10, "OOM", func(full bool) {
				if full {
					limitMemory(t, s, "noeviction", 100<<10)
				} else {
					s.redis[0].Do("CONFIG", "SET", "maxmemory", "0")
				}
			})
			r.verify()
		})
	}
	t.Run("memcache", func(t *testing.T) {
		t.Parallel()
		s := smallMemcached(t, "-M")
		r := newRig(t, s, patient(s.dsn), 2, nil)
		b := newBallast(t, s)
		testFull(r, 20<<10, "out of memory", func(full bool) {
			if !full {
				b.remove()
				return
			}
			await(t, "memcached to fill", func() bool { return b.add(200) != nil })
		})
		r.verify()
	})
}

// smallMemcached puts all small items in one class, since only those of one class
// compete for room.
func smallMemcached(t *testing.T, args ...string) *server {
	return memcached(t, append(args, "-m", "2", "-n", "1500")...)
}

func limitMemory(t *testing.T, s *server, policy string, room int) {
	used, err := strconv.Atoi(s.redis[0].Do("INFO", "memory").Field("used_memory"))
	must(t, err)
	s.redis[0].Do("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", strconv.Itoa(used+room))
}

// ballast is another application's data on the same server.
type ballast struct {
	t     *testing.T
	store store.Store
	count int
}

func newBallast(t *testing.T, s *server) *ballast {
	st, err := store.Open(t.Context(), with(s.dsn, "prefix=ballast:&read_timeout=30"))
	must(t, err)
	t.Cleanup(func() { must(t, st.Close()) })
	return &ballast{t: t, store: st}
}

// add stores n records, and returns one of the refusals.
func (b *ballast) add(n int) error {
	refusals := make(chan error, n)
	spread(64, n, func(i int) {
		key := strconv.Itoa(b.count + i)
		if _, err := b.store.Create(b.t.Context(), store.Record{Key: key, Value: make([]byte, 1000)}); err != nil {
			refusals <- err
		}
	})
	b.count += n
	close(refusals)
	return <-refusals
}

func (b *ballast) remove() {
	spread(64, b.count, func(i int) { _ = b.store.Delete(b.t.Context(), strconv.Itoa(i), 0) }) // Some were refused.
}

// TestMemoryEvicting has servers evict users' lists while their sessions, which
// are in use, stay. A revocation then misses those, for a minute at the most.
func TestMemoryEvicting(t *testing.T) {
	overlap(t)
	for _, c := range redisClients {
		t.Run(c.scheme, func(t *testing.T) {
			t.Parallel()
			s := c.standalone(t)
			testEvicting(t, s, func() { limitMemory(t, s, "allkeys-lru", 1<<20) })
		})
	}
	t.Run("memcache", func(t *testing.T) {
		t.Parallel()
		testEvicting(t, smallMemcached(t), func() {})
	})
}

func testEvicting(t *testing.T, s *server, limit func()) {
	r := newRig(t, s, patient(s.dsn), 2, nil)
	r.lossy = span{time.Now(), time.Now().Add(time.Hour)}
	ballast := newBallast(t, s)
	// On a busy machine a minute can pass, and end the sessions, before they are revoked.
	var lost []browser
	outlived := 0
	for try := 0; outlived == 0; try++ {
		if try == 10 {
			t.Fatal("no revocation missed a session")
		}
		lost = evictLists(r, ballast, limit)
		r.visit(lost, order{Op: opRevoke})
		for _, e := range r.visit(lost, order{Op: opRead}) {
			if e.found() {
				outlived++
			}
		}
	}

	// A minute passes for the first process. What it finds out holds for the other too.
	p := r.processes[0]
	must(t, p.kill())
	p.config.Skew, r.skew = time.Minute, time.Minute
	must(t, p.start())
	for _, b := range lost {
		for process := range r.processes {
			if e := r.insist(process, b, order{Op: opRead}); !e.refused() {
				t.Errorf("%v: a session outlived its revocation by a minute", e)
			}
		}
	}
	t.Logf("measured: %d sessions outlived a revocation because their list was evicted, and were checked a minute on", outlived)
	r.verify()
}

// evictLists signs users in, and fills the server until some have a session and no list.
func evictLists(r *rig, ballast *ballast, limit func()) (lost []browser) {
	users := make([]browser, scale(12, 100))
	spread(4, len(users), func(i int) { users[i] = r.open(i, order{}, true) })
	limit()
	stop := r.traffic()
	// To look at a list is to keep it, so the looks get rarer.
	for rounds := 4; len(lost) == 0 && rounds <= 128; rounds *= 2 {
		for range rounds {
			_ = ballast.add(200) // A server may refuse when it finds nothing to evict.
			r.visit(users, order{Op: opRead})
		}
		for i, e := range r.visit(users, order{Op: opRead}) {
			listed, err := ask[[]string](r.processes[0], fmt.Sprintf("/%s/list?user=%s", e.site, users[i].user))
			if err == nil && len(listed) == 0 && r.do(1, users[i], order{Op: opRead}).found() {
				lost = append(lost, users[i])
			}
		}
	}
	stop()
	if r.server.redis != nil {
		r.server.redis[0].Do("CONFIG", "SET", "maxmemory", "0") // Only the revocation may end them now.
	}
	return lost
}

// TestFullForLongerThanTheIdleTimeout has users go on reading a server that has no room
// at all, through restarts of the application, and then leave.
func TestFullForLongerThanTheIdleTimeout(t *testing.T) {
	overlap(t)
	for _, c := range redisClients {
		t.Run(c.scheme, func(t *testing.T) {
			t.Parallel()
			s := c.standalone(t)
			r := newRig(t, s, patient(s.dsn), 1, nil)
			visitors, p := r.populate(8), r.processes[0]
			s.redis[0].Do("CONFIG", "SET", "maxmemory", "1")
			for range 4 {
				// So close to its end a session is touched first, and the kill loses no touch.
				p.config.Skew += 29*time.Minute + time.Second
				r.skew = p.config.Skew
				must(t, errors.Join(p.kill(), p.start()))
				for _, e := range r.visit(visitors, order{Op: opRead}) {
					if !e.found() {
						t.Errorf("%v, with the server full for %v", e, r.skew)
					}
				}
			}
			for _, e := range r.visit(visitors, order{Op: opSet}) {
				if !e.failed() {
					t.Errorf("%v: a session grew", e)
				}
			}
			for _, e := range append(r.visit(visitors[:6], order{Op: opLogout}), r.visit(visitors[6:], order{Op: opRevoke})...) {
				if !e.ok() {
					t.Errorf("%v, with the server full", e)
				}
			}
			r.verify()
		})
	}
}
