//go:build linux || darwin

package faults

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
)

// TestOverload offers more reads than the way to the store can carry.
func TestOverload(t *testing.T) {
	overlap(t)
	for _, b := range backends() {
		if !slices.Contains(scale([]string{"valkey", "memcache", "postgres"}, []string{"valkey", "redis", "redis-cluster", "memcache", "postgres", "mysql"}), b.name) {
			continue
		}
		t.Run(b.name, func(t *testing.T) {
			overlap(t)
			s := b.start(t)
			dsn, proxies := s.proxied(t)
			for _, at := range scale([]testserver.Bottleneck{testserver.SlowLink}, []testserver.Bottleneck{testserver.SlowLink, testserver.SlowServer}) {
				for _, times := range scale([]float64{2}, []float64{1.5, 2, 10}) {
					t.Run(fmt.Sprintf("%s-%g", at, times), func(t *testing.T) { testOverload(t, s, dsn, proxies, at, times) })
				}
			}
		})
	}
}

func testOverload(t *testing.T, s *server, dsn string, proxies []*testserver.TCPProxy, at testserver.Bottleneck, times float64) {
	const size, logoutsPerSecond = 4 << 10, 4
	capacity, lasts := scale(40.0, 500), scale(6*time.Second, 10*time.Second)
	r := newRig(t, s, dsn, 1, func(_ int, c *appConfig) { c.NoSweeps = true })
	readers := scale(30, 900)
	browsers := make([]browser, readers+logoutsPerSecond*int(lasts.Seconds()))
	spread(8, len(browsers), func(i int) { browsers[i] = r.open(0, order{Padding: size}, false) })
	shards := 1
	if s.cluster != nil {
		shards = len(s.cluster.Primaries())
	}
	throttle := func(bytesPerSecond float64) {
		for _, proxy := range proxies {
			proxy.Throttle(at, int(bytesPerSecond)/shards)
		}
	}
	throttle(capacity * (size + 256))
	defer throttle(0)

	// Requests come at their own pace, however many are still waiting.
	var sending sync.WaitGroup
	offer := func(perSecond float64, d time.Duration, send func(i int)) (during span) {
		during.from = time.Now()
		for i := range int(perSecond * d.Seconds()) {
			time.Sleep(time.Until(during.from.Add(time.Duration(float64(i) / perSecond * float64(time.Second)))))
			sending.Go(func() { send(i) })
		}
		return span{during.from, time.Now()}
	}
	read := func(i int) { r.do(0, browsers[i%readers], order{Op: opRead}) }
	burst := offer(10*capacity, 100*time.Millisecond, read)
	sending.Wait()

	var held usage
	sending.Go(func() {
		offer(logoutsPerSecond, lasts, func(i int) { r.do(0, browsers[readers+i], order{Op: opLogout}) })
	})
	sending.Go(func() { time.Sleep(lasts * 9 / 10); held = r.usage() })
	overload := offer(times*capacity, lasts, read)
	offer(capacity/2, 3*time.Second, read)
	sending.Wait()
	throttle(0)

	count := func(pick func(*event) bool) int { return len(r.where(pick)) }
	began := func(e *event, after time.Time) bool { return e.start.After(after) && e.start.Before(overload.to) }
	settled := overload.from.Add(4 * time.Second)
	share := float64(count(func(e *event) bool { return e.ok() && e.end.After(overload.from) && e.end.Before(overload.to) })) / lasts.Seconds() / capacity
	var refusals []time.Duration
	for _, e := range r.where(func(e *event) bool { return e.failed() && began(e, settled) }) {
		if refusals = append(refusals, e.end.Sub(e.start)); e.status != http.StatusServiceUnavailable {
			t.Errorf("%v is no 503", e)
		}
	}
	if len(refusals) == 0 {
		t.Fatal("nothing was refused")
	}
	slices.Sort(refusals)
	inBurst := count(func(e *event) bool { return e.failed() && e.start.After(burst.from) && e.start.Before(overload.from) })
	logouts := count(func(e *event) bool { return e.failed() && e.Op == opLogout && began(e, settled) })
	afterwards := count(func(e *event) bool { return e.failed() && e.start.After(overload.to.Add(time.Second)) })
	t.Logf("measured: served %.0f%% of capacity; %d goroutines and %d KiB of heap; failed: %d of a burst, %d logouts, %d a second after the end",
		100*share, held.Goroutines, held.Heap>>10, inBurst, logouts, afterwards)
	within(t, "the median refusal", refusals[len(refusals)/2], 400*time.Millisecond)
	// Only an idle machine can be held to the targets. kit/batch has them in simulated time.
	// About one logout in a thousand fails too.
	if share == 0 || soak && (share < 0.8 || inBurst+afterwards > 0 || logouts > 1) {
		t.Error("that misses the targets")
	}
	if held.Goroutines > 5000 || held.Heap > 100<<20 {
		t.Error("requests pile up")
	}
	r.verify()
}
