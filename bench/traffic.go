package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/internal/clock"
)

// gap is the time between a user's visits. The benchmark does not wait it out, but moves
// Sojourn's clock on. The peers do the same work whatever the time.
const gap = 5 * time.Minute

// users are one library's signed-in sessions, which are visited in turn.
type users struct {
	all  []user
	next int
}

type user struct {
	visitor
	owes []string // the requests by which it signs in again, after a logout
}

// mix is what visits are made of.
type mix struct {
	fewest, most    int     // requests in a visit
	writes, logouts float64 // as shares of all requests
}

// A logout is followed by a write, such as a form's token, and a login.
var everydayMix = mix{fewest: 2, most: 6, writes: 0.095, logouts: 0.005}

// signIn returns n users of a subject. Sojourn's sessions get ages of up to half an hour,
// so that the work which falls due with age is spread as it would be in time.
func signIn(s subject, n int) *users {
	const cohorts, slices = 6, 10
	u, callers := &users{all: make([]user, n)}, s.callers(poolSize)
	for step := range cohorts * slices {
		from, to := step%slices*n/slices, (step%slices+1)*n/slices
		check(spread(to-from, func(worker, i int) error {
			switch v, age := &u.all[from+i], step/slices-(from+i)%cohorts; {
			case age == 0:
				v.number = stamp(from+i, 0)[:stampSize/2]
				return v.renew(callers[worker], pathJoin)
			case age > 0 && s.ours:
				return v.visit(callers[worker], pathRead, false)
			}
			return nil
		}))
		s.passTime(gap / slices)
	}
	return u
}

func (s subject) passTime(d time.Duration) {
	if s.ours {
		s.settle()
		clock.Skew += d
	}
}

// renew makes a request whose answer is a new cookie.
func (v *user) renew(call caller, path string) error {
	r := call(path, v.number, v.cookie)
	if v.cookie = r.setCookie; r.status != http.StatusOK || v.cookie == "" {
		return fmt.Errorf("%s of session %s: status %d: %s", path, v.number, r.status, r.body)
	}
	return nil
}

// request makes the user's next request, and checks the answer.
func (v *user) request(call caller, m mix, dice *rand.Rand) error {
	if len(v.owes) > 0 {
		path := v.owes[0]
		v.owes = v.owes[1:]
		return v.renew(call, path)
	}
	switch roll := dice.Float64(); {
	case roll < m.logouts:
		err := v.visit(call, pathLogout, false)
		v.cookie, v.writes, v.owes = "", 0, []string{pathNew, pathLogin}
		return err
	case roll < m.logouts+m.writes:
		return v.visit(call, pathWrite, false)
	}
	return v.visit(call, pathRead, false)
}

// outcome is one measurement of traffic.
type outcome struct {
	rate     float64
	p50, p99 time.Duration
}

// openVisits is how many visits a caller takes turns between, since a user's requests
// do not follow each other at once.
const openVisits = 8

// traffic sends visits for some time. The work that it leaves to the background is counted in.
func (u *users) traffic(s subject, callers []caller, m mix, d time.Duration) (outcome, error) {
	var (
		visits    atomic.Int64
		mu        sync.Mutex
		latencies []time.Duration
		g         errgroup.Group
	)
	runtime.GC()
	start := time.Now()
	for k, call := range callers {
		g.Go(func() error {
			var open [openVisits]struct {
				*user
				left int
			}
			var took []time.Duration
			dice := rand.New(rand.NewPCG(uint64(u.next), uint64(k)))
			for n, before := 0, time.Since(start); before < d; n++ {
				v := &open[n%openVisits]
				if v.left == 0 {
					i := int(visits.Add(1)) - 1
					if i >= len(u.all) {
						break
					}
					v.user, v.left = &u.all[(u.next+i)%len(u.all)], m.fewest+dice.IntN(m.most-m.fewest+1)
				}
				if err := v.request(call, m, dice); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				now := time.Since(start)
				v.left, took, before = v.left-1, append(took, now-before), now
			}
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, took...)
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return outcome{}, err
	}
	visited := min(int(visits.Load()), len(u.all))
	u.next += visited
	s.passTime(gap * time.Duration(visited) / time.Duration(len(u.all)))
	n, elapsed := len(latencies), time.Since(start)
	slices.Sort(latencies)
	return outcome{float64(n) / elapsed.Seconds(), latencies[n/2], latencies[n*99/100]}, nil
}
