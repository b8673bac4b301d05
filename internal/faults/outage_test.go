//go:build linux || darwin

package faults

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
)

func testFrozen(t *testing.T, s *server) {
	testSilence(t, s, s.dsn, func(silent bool) {
		for _, node := range s.nodes {
			if silent {
				node.Freeze()
			} else {
				node.Thaw()
			}
		}
	})
}

func testPacketsDropped(t *testing.T, s *server) {
	dsn, proxies := s.proxied(t)
	testSilence(t, s, dsn, func(silent bool) {
		for _, proxy := range proxies {
			proxy.Blackhole(silent)
		}
	})
}

// testSilence has the server stop answering, amid traffic and under default settings.
func testSilence(t *testing.T, s *server, dsn string, silence func(bool)) {
	r := newRig(t, s, dsn, 2, nil)
	visitors := r.populate(scale(12, 200))
	stop := r.traffic()
	r.progress(scale(30, 500))

	silence(true)
	defer silence(false)
	began := time.Now()
	var held []usage
	for wave := range scale(2, 8) {
		for _, e := range r.visit(visitors, order{Op: []op{opSet, opRead, opUpdate, opRotate}[wave%4]}) {
			// A signal takes a moment to stop every thread.
			if wave > 0 && e.status != http.StatusServiceUnavailable {
				t.Errorf("%v is no 503", e)
			}
		}
		held = append(held, r.usage())
	}
	ended := time.Now()
	silence(false)

	// Each wave leaves behind no more than the one before, so nothing piles up.
	first, last := held[0], held[len(held)-1]
	t.Logf("measured: after 1 and %d waves of %d requests: %d and %d goroutines, %d and %d KiB of heap",
		len(held), len(visitors), first.Goroutines, last.Goroutines, first.Heap>>10, last.Heap>>10)
	// Each node's pool may come to have a connect under way, with its buffers.
	if last.Goroutines > first.Goroutines+100 || last.Heap-first.Heap > (2+len(s.nodes))<<20 {
		t.Errorf("the outage piles up: %+v", held)
	}
	for i, b := range visitors {
		if e := r.insist(i, b, order{Op: opUpdate}); !e.found() {
			t.Errorf("%v: the cookie no longer works", e)
		}
	}
	r.progress(scale(30, 500))
	stop()

	waited := func(e *event) time.Duration { return earliest(e.end, ended).Sub(latest(e.start, began)) }
	slowest := slices.MaxFunc(r.where(span{began, ended}.overlaps), func(a, b *event) int { return cmp.Compare(waited(a), waited(b)) })
	if within(t, "the slowest answer in the outage", waited(slowest), 2*time.Second); t.Failed() {
		t.Log(slowest)
	}
	r.verify()
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
func latest(times ...time.Time) time.Time   { return slices.MaxFunc(times, time.Time.Compare) }

// testRestarted restarts the server while the application idles on pools full of
// connections, and then amid traffic: by a kill, if its data survives that.
func testRestarted(t *testing.T, s *server) {
	r := newRig(t, s, patient(s.dsn), 2, nil)
	visitors, begun := r.populate(scale(16, 100)), time.Now()
	restart := func(kill bool) (back time.Time) {
		if s.sentinel != nil {
			s.sentinel.Sentinels[0].Restart()
		}
		// Replicas go first, so that none holds up its primary's shutdown.
		for _, node := range slices.Backward(s.nodes) {
			if kill {
				node.Kill()
			}
			node.Stop()
		}
		for _, node := range s.nodes {
			node.Restart()
		}
		s.awaitHealth(t)
		if back = time.Now(); s.forgetful {
			r.lossy = span{begun.Add(-patience), back}
		}
		return back
	}
	serves := func(back time.Time) {
		// A write comes first: unlike a read, it is never repeated on a stale connection.
		spread(len(visitors), len(visitors), func(i int) { r.do(i/2, browser{site: visitors[i].site}, order{Op: opCreate}) })
		r.visit(visitors, order{Op: opUpdate})
		t.Logf("measured: %d requests failed once the server was back (target 0)",
			len(r.where(func(e *event) bool { return e.failed() && e.start.After(back) })))
		r.noFailureSince(back)
	}
	if soak {
		r.visit(visitors, order{Op: opUpdate})
		serves(restart(false))
	}

	stop := r.traffic()
	r.visit(visitors, order{Op: opUpdate})
	r.progress(scale(30, 500))
	back := restart(s.durable)
	r.progress(scale(50, 500))
	serves(back)
	stop()
	r.verify()
}

// testReplyDropped lets writes reach the server, and loses its answers.
func testReplyDropped(t *testing.T, s *server) {
	dsn, proxies := s.proxied(t)
	r := newRig(t, s, patient(dsn), 2, nil)
	drop := func(marker string) {
		for _, proxy := range proxies {
			proxy.DropReplyTo(marker)
		}
	}
	// A request that has the padding in it is a write of a padded session.
	const padding, nothing = "xxxxxxxxxxxxxxxx", "in no request"
	rounds, landed := scale(4, 50), map[op]int{}
	for i := range rounds {
		b := r.open(i, order{Padding: len(padding)}, false)
		key := r.insist(i, b, order{Op: opSet}).Item
		for _, o := range []order{{Op: opUpdate}, {Op: opTake, Item: key}} {
			drop(padding)
			lost := r.do(i, b, o)
			drop(nothing)
			if !lost.failed() {
				t.Errorf("%v had no reply, and is no error", lost)
			}
			// For an Update this is another, and for a Take the client's second try.
			next := r.insist(i+1, b, o)
			if o.Op == opUpdate && slices.Contains(next.view.Log, lost.Item) || o.Op == opTake && !next.view.Taken {
				landed[o.Op]++
			}
		}
	}
	t.Logf("measured: of %d of each whose reply was dropped, %d Updates and %d Takes had been stored", rounds, landed[opUpdate], landed[opTake])
	if landed[opUpdate] == 0 || landed[opTake] == 0 {
		t.Error("no reply to a stored write was dropped")
	}

	// Then any reply at all, whole batches' and commits' among them.
	stop := r.traffic()
	for i := range scale(10, 200) {
		dropAny(proxies[i%len(proxies)], i)
		r.progress(10)
	}
	stop()
	drop(nothing)
	r.verify()
}

func dropAny(proxy *testserver.TCPProxy, i int) {
	// Written sessions have the log's name in them.
	proxy.DropReplyTo([]string{string(logKey), "", string(logKey), "COMMIT"}[i%4])
}
