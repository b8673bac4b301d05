package batch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/store/dsn"
)

// slowServer answers so many calls a second, in order, whether or not anyone still waits.
type slowServer struct {
	capacity int
	distance time.Duration

	mu   sync.Mutex
	free time.Time
}

func (s *slowServer) batcher() *Batcher[int, int] {
	return New(Config[int, int]{Lanes: 2, Distance: &Distance{Lanes: 8}, Stops: OnCancel, Run: func(ctx context.Context, calls []Call[int, int]) error {
		s.mu.Lock()
		s.free = slices.MaxFunc([]time.Time{s.free, time.Now()}, time.Time.Compare).Add(time.Duration(len(calls)) * time.Second / time.Duration(s.capacity))
		answer := time.After(time.Until(s.free) + s.distance)
		s.mu.Unlock()
		select {
		case <-answer:
			return nil
		case <-ctx.Done():
			return os.ErrDeadlineExceeded
		}
	}})
}

// traffic is calls that do not wait for each other, as those of many users do not.
type traffic struct {
	start    time.Time
	running  sync.WaitGroup
	mu       sync.Mutex
	outcomes []outcome
}

type outcome struct {
	level      priority.Level
	sent, took time.Duration
	ok         bool
}

func (tr *traffic) call(b *Batcher[int, int], level priority.Level) {
	tr.running.Go(func() {
		sent := time.Now()
		_, err := b.Do(priority.With(context.Background(), level), 1)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.outcomes = append(tr.outcomes, outcome{level, sent.Sub(tr.start), time.Since(sent), err == nil})
	})
}

// offer spreads calls over batchers, at random times. One in a hundred ends a session.
func (tr *traffic) offer(perSecond float64, d time.Duration, to ...*Batcher[int, int]) {
	dice := rand.New(rand.NewPCG(1, uint64(perSecond)))
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Duration(dice.ExpFloat64() / perSecond * 1e9)) {
		level := priority.Normal
		if dice.IntN(100) == 0 {
			level = priority.End
		}
		tr.call(to[dice.IntN(len(to))], level)
	}
}

// times returns how long the calls that pick picks took, in order.
func (tr *traffic) times(pick func(outcome) bool) (all []time.Duration) {
	tr.running.Wait()
	for _, o := range tr.outcomes {
		if pick(o) {
			all = append(all, o.took)
		}
	}
	slices.Sort(all)
	return all
}

func failed(o outcome) bool { return !o.ok }

func TestOverloadIsServedAtCapacity(t *testing.T) {
	for _, times := range []float64{1.5, 2, 10} {
		for _, c := range []struct {
			capacity, processes int
			distance            time.Duration
		}{{100, 1, 0}, {500, 1, 0}, {500, 1, 20 * time.Millisecond}, {500, 3, time.Millisecond}} {
			t.Run(fmt.Sprint(times, " times ", c), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					testOverload(t, &slowServer{capacity: c.capacity, distance: c.distance}, c.processes, times)
				})
			})
		}
	}
}

func testOverload(t *testing.T, s *slowServer, processes int, times float64) {
	const onset, settled, over = 2 * time.Second, 6 * time.Second, 14 * time.Second
	tr, capacity := &traffic{start: time.Now()}, float64(s.capacity)
	var all []*Batcher[int, int]
	for range processes {
		all = append(all, s.batcher())
	}
	tr.offer(capacity/2, onset, all...)
	tr.offer(capacity*times, over-onset, all...)
	tr.offer(capacity/2, 3*time.Second, all...)

	served := tr.times(func(o outcome) bool { return o.ok && o.sent+o.took > onset && o.sent+o.took < over })
	if share := float64(len(served)) / (over - onset).Seconds() / capacity; share < 0.8 {
		t.Errorf("served %.2f of capacity", share)
	}
	if refusals := tr.times(func(o outcome) bool { return !o.ok && o.sent > settled }); refusals[len(refusals)*99/100] > 600*time.Millisecond {
		t.Errorf("one refusal in a hundred takes %v", refusals[len(refusals)*99/100])
	}
	if ends := tr.times(func(o outcome) bool { return !o.ok && o.sent > settled && o.level == priority.End }); len(ends) > 0 {
		t.Errorf("%d ends of sessions failed", len(ends))
	}
	if late := tr.times(func(o outcome) bool { return o.sent > over+time.Second && (!o.ok || o.took > 500*time.Millisecond) }); len(late) > 0 {
		t.Errorf("a second after it was over, %d calls failed or were slow", len(late))
	}
}

func TestABurstBelowTheTimeoutLosesNothing(t *testing.T) {
	for _, capacity := range []int{100, 500, 5000} {
		for _, c := range []struct{ seconds, load float64 }{{1.45, 0}, {1, 0.5}, {1.2, 0.3}} {
			synctest.Test(t, func(t *testing.T) {
				b, tr := (&slowServer{capacity: capacity}).batcher(), &traffic{start: time.Now()}
				for range 2 {
					for range int(c.seconds * float64(capacity)) {
						tr.call(b, priority.Normal)
					}
					tr.offer(max(c.load*float64(capacity), 1), 3*time.Second, b)
				}
				if n := len(tr.times(failed)); n > 0 {
					t.Errorf("at %d a second, with %+v: %d calls failed", capacity, c, n)
				}
			})
		}
	}
}

func TestDistanceAloneRefusesNothing(t *testing.T) {
	for _, distance := range []time.Duration{200 * time.Millisecond, 400 * time.Millisecond, 600 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			s := &slowServer{capacity: 1e6}
			b, tr := s.batcher(), &traffic{start: time.Now()}
			tr.offer(300, time.Second, b)
			s.mu.Lock()
			s.distance = distance
			s.mu.Unlock()
			tr.offer(300, 10*time.Second, b)
			if n := len(tr.times(failed)); n > 0 {
				t.Errorf("%v away, %d calls failed", distance, n)
			}
		})
	}
}

func TestAStallBelowTheTimeoutLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &slowServer{capacity: 50_000}
		b, tr := s.batcher(), &traffic{start: time.Now()}
		s.free = time.Now().Add(dsn.DefaultReadTimeout * 9 / 10)
		tr.offer(2000, 3*time.Second, b)
		if n := len(tr.times(failed)); n > 0 {
			t.Errorf("%d calls failed", n)
		}
	})
}

func TestAFarServerGetsMoreLanes(t *testing.T) {
	for took, want := range map[time.Duration]int64{100 * time.Microsecond: 2, time.Millisecond: 8} {
		synctest.Test(t, func(t *testing.T) {
			var lanes, most atomic.Int64
			b := New(Config[int, int]{Lanes: 2, Distance: &Distance{Lanes: 8}, Run: func(context.Context, []Call[int, int]) error {
				most.Store(max(most.Load(), lanes.Add(1)))
				defer lanes.Add(-1)
				time.Sleep(took)
				return nil
			}})
			tr := &traffic{start: time.Now()}
			tr.offer(50/took.Seconds(), 50*took, b)
			if tr.running.Wait(); most.Load() != want {
				t.Errorf("%v away: %d lanes, want %d", took, most.Load(), want)
			}
		})
	}
}
