package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

const (
	trip    = 10 * time.Millisecond
	timeout = time.Second
)

// rig is a Batcher on a server that doubles numbers, one round trip later. It
// refuses a negative number, drops the connection at 0, and stalls at 999.
type rig struct {
	*Batcher[int, int]
	mu      sync.Mutex
	batches [][]int
}

func newRig(cfg Config[int, int]) *rig {
	r := new(rig)
	cfg.Timeout = timeout
	cfg.Run = func(ctx context.Context, calls []Call[int, int]) (err error) {
		var batch []int
		answer := time.After(trip)
		for i, c := range calls {
			batch = append(batch, c.In)
			switch calls[i].Out = 2 * c.In; {
			case c.In < 0:
				calls[i].Err = store.ErrConflict
			case c.In == 0:
				err = io.EOF
			case c.In == 999:
				answer = nil
			}
		}
		r.mu.Lock()
		r.batches = append(r.batches, batch)
		r.mu.Unlock()
		select {
		case <-answer:
			return err
		case <-ctx.Done():
			return os.ErrDeadlineExceeded
		}
	}
	r.Batcher = New(cfg)
	return r
}

// start makes the calls in order, without waiting for their answers.
func (r *rig) start(ctx context.Context, ins ...int) (results []chan error) {
	for _, in := range ins {
		result := make(chan error, 1)
		results = append(results, result)
		go func() {
			out, err := r.Do(ctx, in)
			if err == nil && out != 2*in {
				err = fmt.Errorf("%d got the answer %d", in, out)
			}
			result <- err
		}()
		synctest.Wait()
	}
	return results
}

func (r *rig) sent(t *testing.T, want string) {
	t.Helper()
	r.Close()
	if got := fmt.Sprint(r.batches); got != want {
		t.Errorf("sent %s; want %s", got, want)
	}
}

func answers(t *testing.T, results []chan error, want ...error) {
	t.Helper()
	want = append(want, make([]error, len(results))...)
	for i, result := range results {
		if err := <-result; !errors.Is(err, want[i]) {
			t.Errorf("call %d: got %v; want %v", i, err, want[i])
		}
	}
}

// bothWays runs a test with lone calls made by their caller, and by a worker.
func bothWays(t *testing.T, test func(t *testing.T, cfg Config[int, int])) {
	for _, stops := range []Stops{AtDeadline, OnCancel} {
		t.Run(fmt.Sprint("inline=", stops == OnCancel), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, Config[int, int]{Stops: stops}) })
		})
	}
}

func TestWaitingCallsLeaveTogether(t *testing.T) {
	for want, tc := range map[string]struct {
		limit func(*Config[int, int])
		trips int
	}{
		"[[1] [2 3 4 5]]":     {func(*Config[int, int]) {}, 2},
		"[[1] [2] [3 4 5]]":   {func(c *Config[int, int]) { c.Lanes = 2 }, 2},
		"[[1] [2 3 4] [5]]":   {func(c *Config[int, int]) { c.MaxCalls = 3 }, 3},
		"[[1] [2 3] [4 5]]":   {func(c *Config[int, int]) { c.Size = func(int) int { return MaxBytes / 2 } }, 3},
		"[[1] [2] [3 4] [5]]": {func(c *Config[int, int]) { c.Key = func(n int) string { return fmt.Sprint(n / 2) } }, 4},
	} {
		bothWays(t, func(t *testing.T, cfg Config[int, int]) {
			tc.limit(&cfg)
			r, start := newRig(cfg), time.Now()
			answers(t, r.start(t.Context(), 1, 2, 3, 4, 5))
			r.sent(t, want)
			if took := time.Since(start); took != time.Duration(tc.trips)*trip {
				t.Errorf("%s took %v: a call waited for something other than a lane", want, took)
			}
		})
	}
}

func TestFailures(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg Config[int, int]) {
		r := newRig(cfg)
		answers(t, r.start(t.Context(), -1, 2, -3, 4), store.ErrConflict, nil, store.ErrConflict, nil)
		answers(t, r.start(t.Context(), 0, 5, 0), io.EOF, io.EOF, io.EOF)
		r.sent(t, "[[-1] [2 -3 4] [0] [5 0]]") // Nothing is sent again.
	})
}

func TestCancellationIsOneCallersAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg Config[int, int]) {
		r, start := newRig(cfg), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := r.start(ctx, 1, 2)
		other := r.start(t.Context(), 3)
		cancel()
		answers(t, append(cancelled, r.start(ctx, 4)...), context.Canceled, context.Canceled, context.Canceled)
		if time.Since(start) != 0 {
			t.Error("a cancelled caller was kept waiting")
		}
		answers(t, other)
		r.sent(t, "[[1] [2 3]]")
	})
}

func TestTimeout(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg Config[int, int]) {
		r, start := newRig(cfg), time.Now()
		stalled := r.start(context.Background(), 999, 999)
		time.Sleep(timeout / 2)
		late := r.start(t.Context(), 1)
		answers(t, stalled, context.DeadlineExceeded, context.DeadlineExceeded)
		if took := time.Since(start); took < timeout || took > timeout+timeout/10 {
			t.Errorf("took %v", took)
		}
		answers(t, late) // It has a deadline of its own.
		r.Close()
	})
}

func TestALaneThatIgnoresItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int32
		b := New(Config[int, int]{Run: func(context.Context, []Call[int, int]) error {
			sent.Add(1)
			time.Sleep(time.Hour)
			return nil
		}})
		for range 20 {
			start := time.Now()
			if _, err := b.Do(t.Context(), 1); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != dsn.DefaultReadTimeout*11/10 {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		}
		b.mu.Lock()
		queued := len(b.queue.levels[priority.Normal])
		b.mu.Unlock()
		b.Close()
		if queued > 1 || sent.Load() != 1 {
			t.Errorf("calls that had timed out: %d kept, and %d sent", queued, sent.Load()-1)
		}
	})
}

// Calls that arrive far apart have deadlines of their own, and must still leave
// together, or a slow server would fall ever further behind.
func TestASlowServerKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config[int, int]{Timeout: timeout, Run: func(_ context.Context, calls []Call[int, int]) error {
			time.Sleep(timeout * 4 / 10)
			for i := range calls {
				calls[i].Out = -calls[i].In
			}
			return nil
		}})
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				if got, err := b.Do(t.Context(), i); got != -i || err != nil {
					t.Errorf("call %d: got %d, %v", i, got, err)
				}
			})
			time.Sleep(timeout / 20)
		}
		wg.Wait()
	})
}

// passed is a context whose deadline has come, and whose timer has yet to fire.
type passed struct{ context.Context }

func (passed) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAConnectionThatNoticesTheDeadlineFirst(t *testing.T) {
	b := New(Config[int, int]{Stops: OnCancel, Run: func(context.Context, []Call[int, int]) error { return os.ErrDeadlineExceeded }})
	if _, err := b.Do(passed{t.Context()}, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestCloseWaitsForCallsUnderWay(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg Config[int, int]) {
		r := newRig(cfg)
		results := r.start(t.Context(), 1, 2)
		r.sent(t, "[[1] [2]]")
		answers(t, append(results, r.start(t.Context(), 3)...), nil, nil, store.ErrClosed)
	})
}

// A read of a counter must see the increment that ended before it began.
func TestNoCallJoinsABatchThatHasLeft(t *testing.T) {
	var counter, lanes atomic.Int64
	b := New(Config[int, int64]{Timeout: time.Hour, Lanes: 3, Stops: OnCancel, Run: func(_ context.Context, calls []Call[int, int64]) error {
		if busy := lanes.Add(1); busy > 3 {
			t.Errorf("%d lanes in use", busy)
		}
		defer lanes.Add(-1)
		n := counter.Load()
		time.Sleep(10 * time.Microsecond)
		for i := range calls {
			calls[i].Out = n
		}
		return nil
	}})
	defer b.Close()
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for range 50 {
				written := counter.Add(1)
				if read, err := b.Do(t.Context(), 0); err != nil || read < written {
					t.Errorf("read %d after %d was written: %v", read, written, err)
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkDo(b *testing.B) {
	batcher := New(Config[int, int]{Stops: OnCancel, Run: func(context.Context, []Call[int, int]) error { return nil }})
	b.SetParallelism(32)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := batcher.Do(b.Context(), 1); err != nil {
				b.Error(err)
			}
		}
	})
}

func TestCrowdKeepsToOneLane(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg Config[int, int]) {
		cfg.Lanes, cfg.Crowd = 2, 3
		r := newRig(cfg)
		results := r.start(t.Context(), 1, 2, 3, 4, 5)
		time.Sleep(trip + trip/2) // The batch of three is under way, and a lane is idle.
		results = append(results, r.start(t.Context(), 6, 7)...)
		time.Sleep(trip) // The crowd has passed.
		answers(t, append(results, r.start(t.Context(), 8, 9)...))
		r.sent(t, "[[1] [2] [3 4 5] [6 7] [8] [9]]")
	})
}

func TestRunThatNeverStopsHoldsUpNoCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config[int, int]{Stops: Never, Timeout: time.Second, Run: func(context.Context, []Call[int, int]) error {
			time.Sleep(time.Minute)
			return nil
		}})
		defer b.Close()
		start := time.Now()
		if _, err := b.Do(context.Background(), 1); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestPanicInRunReachesTheCaller(t *testing.T) {
	b := New(Config[int, int]{Stops: Never, Run: func(context.Context, []Call[int, int]) error { panic("boom") }})
	defer b.Close()
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("got %v", got)
		}
	}()
	_, _ = b.Do(t.Context(), 1)
}
