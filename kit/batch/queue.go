package batch

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/priority"
)

// batch is calls of one priority that were made at about the same time.
type batch[In, Out any] struct {
	// ctx ends when the batch is answered or out of time, so one channel and
	// one timer serve all its callers.
	ctx      detach.Fixed
	cancel   context.CancelFunc
	formed   time.Time
	calls    []Call[In, Out]
	keys     map[string]struct{}
	bytes    int
	err      error
	answered atomic.Bool
}

func (bt *batch[In, Out]) answer(err error) {
	bt.err = err
	bt.answered.Store(true)
	bt.cancel()
}

func (bt *batch[In, Out]) sharesKey(other *batch[In, Out]) bool {
	for key := range bt.keys {
		if _, ok := other.keys[key]; ok {
			return true
		}
	}
	return false
}

// queue is the batches that have not been sent. It is used under the Batcher's lock.
type queue[In, Out any] struct {
	cfg      *Config[In, Out]
	levels   [priority.Levels][]*batch[In, Out] // each oldest first
	calls    int
	lastSize int // calls in the last round trip
}

// awaited reports whether anyone is waiting for a call in the queue.
func (q *queue[In, Out]) awaited() bool {
	return slices.ContainsFunc(q.levels[priority.Background+1:], func(l []*batch[In, Out]) bool { return len(l) > 0 })
}

// overflows reports whether some calls had to start a batch behind another.
func (q *queue[In, Out]) overflows() bool {
	return slices.ContainsFunc(q.levels[:], func(l []*batch[In, Out]) bool { return len(l) > 1 })
}

// join adds a call to the newest batch of its level, or to a new one.
func (q *queue[In, Out]) join(in In, level priority.Level, limit int) (*batch[In, Out], int) {
	var key string
	if q.cfg.Key != nil {
		key = q.cfg.Key(in)
	}
	if l := q.levels[level]; len(l) == 0 || !q.fits(l[len(l)-1], key, limit) {
		// Behind a stalled lane, only batches that still have callers are kept.
		for len(q.levels[level]) > 0 && q.levels[level][0].ctx.Err() != nil {
			q.pop(level)
		}
		q.levels[level] = append(q.levels[level], q.newBatch())
	}
	bt := q.levels[level][len(q.levels[level])-1]
	if q.cfg.Key != nil {
		bt.keys[key] = struct{}{}
	}
	if q.cfg.Size != nil {
		bt.bytes += q.cfg.Size(in)
	}
	bt.calls = append(bt.calls, Call[In, Out]{In: in})
	q.calls++
	return bt, len(bt.calls) - 1
}

// maxBatch is a part of a round trip, so that one can still be cut to size after its
// batches have formed.
const maxBatch = 64

func (q *queue[In, Out]) fits(bt *batch[In, Out], key string, limit int) bool {
	_, taken := bt.keys[key]
	// Callers share the batch's deadline, so a latecomer starts a new one.
	return !taken && len(bt.calls) < min(maxBatch, limit) && bt.bytes < MaxBytes && time.Since(bt.formed) < q.cfg.Timeout/detach.Slack
}

func (q *queue[In, Out]) newBatch() *batch[In, Out] {
	bt := &batch[In, Out]{formed: time.Now(), calls: make([]Call[In, Out], 0, q.lastSize+q.lastSize/4+1)}
	bt.ctx.Context, bt.cancel = context.WithDeadline(context.Background(), bt.formed.Add(q.cfg.Timeout).Add(q.cfg.Timeout/detach.Slack))
	if q.cfg.Key != nil {
		bt.keys = make(map[string]struct{}, q.lastSize)
	}
	return bt
}

func (q *queue[In, Out]) pop(level priority.Level) *batch[In, Out] {
	l := q.levels[level]
	bt := l[0]
	l[0], q.levels[level], q.calls = nil, l[1:], q.calls-len(bt.calls)
	return bt
}

// popGroup takes the batches for one round trip, by priority and then by age. It leaves
// out any that are out of time.
func (q *queue[In, Out]) popGroup(group []*batch[In, Out], limit int) []*batch[In, Out] {
	calls, bytes := 0, 0
	for level := priority.Level(priority.Levels - 1); level >= 0; level-- {
		for len(q.levels[level]) > 0 {
			next := q.levels[level][0]
			// A few calls that matter more should not have a round trip to themselves.
			full := calls+len(next.calls) > min(limit+limit/4, q.cfg.MaxCalls)
			if len(group) > 0 && (full || bytes+next.bytes > MaxBytes || slices.ContainsFunc(group, next.sharesKey)) {
				q.lastSize = calls
				return group
			}
			if q.pop(level).ctx.Err() == nil {
				group, calls, bytes = append(group, next), calls+len(next.calls), bytes+next.bytes
			}
		}
	}
	q.lastSize = calls
	return group
}

// shed refuses the batches that have waited for some time, and that a whole round trip of
// newer or more important calls would go before. It reports whether there were any. Ends
// of sessions are left to wait.
func (q *queue[In, Out]) shed(patience time.Duration, limit int, refusal error) (refused bool) {
	ahead := q.calls
	for level := range priority.End {
		for len(q.levels[level]) > 0 {
			bt := q.levels[level][0]
			// One that formed before the limit fell would time out, and clog the server.
			if (ahead-len(bt.calls) < limit || time.Since(bt.formed) < patience) && len(bt.calls) <= 2*limit {
				break
			}
			q.pop(level).answer(refusal)
			ahead, refused = ahead-len(bt.calls), true
		}
		for _, bt := range q.levels[level] {
			ahead -= len(bt.calls)
		}
	}
	return refused
}
