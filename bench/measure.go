package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// crowd is a subject and the sessions that it has made.
type crowd struct {
	subject
	visitors []visitor
	turn     int // where the next measurement starts
}

type visitor struct {
	number, cookie string
	writes         int
}

// spread runs fn for 0 to n-1 from 64 goroutines.
func spread(n int, fn func(worker, i int) error) error {
	var next atomic.Int64
	g, ctx := errgroup.WithContext(context.Background())
	for worker := range poolSize {
		g.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := fn(worker, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func gather(s subject, sessions int) (*crowd, error) {
	c, callers := &crowd{subject: s, visitors: make([]visitor, sessions)}, s.callers(poolSize)
	return c, spread(sessions, func(worker, i int) error {
		v := &c.visitors[i]
		v.number = stamp(i, 0)[:stampSize/2]
		r := callers[worker](pathNew, v.number, "")
		if v.cookie = r.setCookie; r.status != http.StatusOK {
			return fmt.Errorf("%s: new session: status %d: %s", s.name, r.status, r.body)
		}
		return nil
	})
}

// visit makes one request and checks the answer. Where callers share a session,
// which version one reads is open, so only the session is checked.
func (v *visitor) visit(call caller, path string, shared bool) error {
	r := call(path, v.number, v.cookie)
	if r.status != http.StatusOK || len(r.body) != stampSize || string(r.body[:stampSize/2]) != v.number {
		return fmt.Errorf("session %s: status %d: %s", v.number, r.status, r.body)
	}
	if shared {
		return nil
	}
	writes := 0
	for _, digit := range r.body[stampSize/2:] {
		writes = 10*writes + int(digit-'0')
	}
	if writes != v.writes {
		return fmt.Errorf("session %s: read write %d, want %d", v.number, writes, v.writes)
	}
	if path == pathWrite {
		v.writes++
	}
	return nil
}

// rate returns the requests a second that callers complete, each on sessions of
// its own if there are enough.
func (c *crowd) rate(path string, callers int, d time.Duration) (float64, error) {
	var stop atomic.Bool
	var total atomic.Int64
	var g errgroup.Group
	each := len(c.visitors) / callers
	runtime.GC()
	start := time.Now()
	for k := range callers {
		g.Go(func() error {
			call, cancel := c.newCaller()
			defer cancel()
			n := 0
			for ; n == 0 || !stop.Load(); n++ {
				v := &c.visitors[0]
				if each > 0 {
					v = &c.visitors[k*each+(c.turn+n)%each]
				}
				if err := v.visit(call, path, each == 0); err != nil {
					return fmt.Errorf("%s: %s: %w", c.name, path, err)
				}
			}
			total.Add(int64(n))
			return nil
		})
	}
	time.Sleep(d)
	stop.Store(true)
	err := g.Wait()
	c.turn += int(total.Load()) / callers
	return float64(total.Load()) / time.Since(start).Seconds(), err
}

func median[T cmp.Ordered](all []T) T { return slices.Sorted(slices.Values(all))[len(all)/2] }

func medianOf[R any, T cmp.Ordered](runs []R, of func(R) T) T {
	all := make([]T, len(runs))
	for i, run := range runs {
		all[i] = of(run)
	}
	return median(all)
}

// interleave measures each of n subjects in turn, round after round, after one
// round to warm up, and returns every subject's results.
func interleave[T any](n int, measure func(i int) T) [][]T {
	results := make([][]T, n)
	for round := range *rounds + 1 {
		for i := range n {
			i = (i + round) % n
			if r := measure(i); round > 0 {
				results[i] = append(results[i], r)
			}
		}
	}
	return results
}

// result is one of our subjects beside the best peer.
type result struct {
	subject, peer  string
	rate, peerRate float64
}

func (r result) ratio() float64 { return r.rate / r.peerRate }

func (r result) String() string {
	if r.peerRate == 0 {
		return thousands(r.rate)
	}
	return fmt.Sprintf("**%.1f×** (%s; %s %s)", r.ratio(), thousands(r.rate), r.peer, thousands(r.peerRate))
}

func thousands(rate float64) string {
	if rate < 10_000 {
		return fmt.Sprintf("%.2fk", rate/1000)
	}
	return fmt.Sprintf("%.0fk", rate/1000)
}

func gatherAll(subjects []subject, sessions int) (crowds []*crowd) {
	for _, s := range subjects {
		if matches(*only, s.name) {
			crowds = append(crowds, must(gather(s, sessions)))
		}
	}
	if len(crowds) == 0 {
		check(errors.New("-subject matches none"))
	}
	return crowds
}

// compare returns a result for each of our subjects.
func compare(crowds []*crowd, path string, callers int) (results []result) {
	rates := interleave(len(crowds), func(i int) float64 { return must(crowds[i].rate(path, callers, *duration)) })
	var best result
	for i, c := range crowds {
		if rate := median(rates[i]); !c.ours && rate > best.peerRate {
			best.peer, best.peerRate = c.name, rate
		}
	}
	for i, c := range crowds {
		if c.ours {
			best.subject, best.rate = c.name, median(rates[i])
			results = append(results, best)
		}
	}
	return results
}
