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

func TestCloseGivesFailingWorkOneLastTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		var tries counter
		q.Add("k", 0, time.Second, func() time.Duration { tries.Add(1); return time.Minute }).Release()
		time.Sleep(time.Minute)
		tries.expect(t, "after one pause", 2)
		q.Close()
		time.Sleep(time.Hour)
		tries.expect(t, "after Close", 3)
		if q.Add("k", 0, 0, tries.once) != nil {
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
