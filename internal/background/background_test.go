package background

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// counter is work that counts its runs.
type counter struct{ atomic.Int64 }

func (c *counter) once() time.Duration { c.Add(1); return 0 }

func (c *counter) expect(t *testing.T, when string, want int64) {
	t.Helper()
	if synctest.Wait(); c.Load() != want {
		t.Errorf("%s: %d runs, want %d", when, c.Load(), want)
	}
}

func TestWorkWaitsForAllWhoAddedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		var older, newer, held, cancelled counter
		first, second := q.Add("k", 0, time.Second, older.once), q.Add("k", 0, time.Second, newer.once)
		q.Add("held", 0, time.Second, held.once)
		q.Add("cancelled", 0, time.Second, cancelled.once).Cancel()
		first.Release()
		newer.expect(t, "after one release", 0)
		second.Release()
		newer.expect(t, "after both", 1)
		held.expect(t, "before its delay", 0)
		time.Sleep(time.Second)
		held.expect(t, "after its delay", 1)
		q.Close()
		older.expect(t, "replaced work", 0)
		cancelled.expect(t, "cancelled work", 0)
	})
}

func TestCloseGoesOnWhileTasksGetDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		var done, failures counter
		start := time.Now()
		for i := range 10 {
			q.Add(strconv.Itoa(i), 0, time.Hour, func() time.Duration {
				if time.Since(start) < time.Duration(i)*time.Second {
					return time.Minute
				}
				return done.once()
			})
		}
		q.Add("hopeless", 0, time.Hour, func() time.Duration { failures.Add(1); return time.Minute })
		if dropped := q.Close(); dropped != 1 || time.Since(start) > 10*time.Second+patience {
			t.Errorf("Close dropped %d, after %v", dropped, time.Since(start))
		}
		done.expect(t, "after Close", 10)
		tried := failures.Load()
		time.Sleep(time.Hour)
		failures.expect(t, "an hour after Close", tried)
		if q.Add("k", 0, 0, done.once) != nil {
			t.Error("a closed queue took work")
		}
	})
}

func TestBounds(t *testing.T) {
	for size, want := range map[int]int64{0: maxTasks, maxBytes / 10: 10} {
		synctest.Test(t, func(t *testing.T) {
			var q Queue
			var begun counter
			stalled := make(chan struct{})
			work := func() time.Duration { begun.Add(1); <-stalled; return 0 }
			for i := range 2 * maxTasks {
				q.Add(strconv.Itoa(i), size, time.Second, work).Release()
			}
			begun.expect(t, "while the work stalls", min(want, maxWorkers))
			close(stalled)
			begun.expect(t, "in all", want)
			if q.tasks != 0 || q.bytes != 0 || q.workers != 0 {
				t.Errorf("%d tasks, %d bytes and %d workers are left", q.tasks, q.bytes, q.workers)
			}
		})
	}
}
