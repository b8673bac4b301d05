// Package background runs the work that a request owes but need not wait for, within
// bounds on memory and goroutines. It holds goroutines only while it has work.
package background

import (
	"sync"
	"time"
)

const (
	// maxWorkers is enough to fill a batch of calls to the store.
	maxWorkers = 256
	maxTasks   = 8192
	maxBytes   = 32 << 20
	// patience is how long Close goes on while no task gets done.
	patience = 2 * time.Second
)

// Work is what a task does. If it returns a pause, it is done again after that.
type Work func() (pause time.Duration)

// Queue holds tasks, each of which has a key. Its zero value is ready to use.
type Queue struct {
	mu      sync.Mutex
	waiting map[string]*Task // not yet due
	due     []*Task          // oldest first
	tasks   int              // waiting, due and running
	bytes   int
	workers int
	idle    sync.Cond // there are no workers

	closed   bool
	lastDone time.Time // since it was closed
	dropped  int
}

// Task is work that a Queue has taken on.
type Task struct {
	queue *Queue
	key   string
	work  Work
	bytes int
	holds int // how many have added it, and have not yet released it
	timer *time.Timer
}

// Add takes on work that holds some bytes of memory. It is done once all who have added
// it have released it, or after a delay at the latest. It takes the place of any work
// that is waiting under the same key.
//
// Add returns nil if the queue is full or closed. The caller then does the work, which
// slows it to the pace of the store.
func (q *Queue) Add(key string, bytes int, delay time.Duration, work Work) *Task {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.waiting[key]
	if q.closed || t == nil && (q.tasks == maxTasks || q.bytes+bytes > maxBytes) {
		return nil
	}
	if t == nil {
		t = &Task{queue: q, key: key}
		q.tasks++
		q.wait(t, delay)
	}
	q.bytes += bytes - t.bytes
	t.work, t.bytes = work, bytes
	t.holds++
	return t
}

// Release says that one who added the task has no more reason to put it off.
func (t *Task) Release() {
	t.ifWaiting(func() {
		if t.holds--; t.holds == 0 {
			t.queue.start(t)
		}
	})
}

// Cancel drops the task, unless it has begun.
func (t *Task) Cancel() {
	t.ifWaiting(func() {
		t.queue.stopWaiting(t)
		t.queue.forget(t)
	})
}

// ifWaiting calls f under the lock. A nil Task is not waiting.
func (t *Task) ifWaiting(f func()) {
	if t == nil {
		return
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if t.queue.waiting[t.key] == t {
		f()
	}
}

// Flush starts every task, and waits until none is running.
func (q *Queue) Flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range q.waiting {
		q.start(t)
	}
	if q.idle.L == nil {
		q.idle.L = &q.mu
	}
	for q.workers > 0 {
		q.idle.Wait()
	}
}

// Close does every task, for as long as some are getting done, and returns how many it
// had to drop.
func (q *Queue) Close() (dropped int) {
	q.mu.Lock()
	q.closed, q.lastDone = true, time.Now()
	q.mu.Unlock()
	q.Flush()
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// The rest is called under the lock, but for work.

func (q *Queue) wait(t *Task, delay time.Duration) {
	if q.waiting == nil {
		q.waiting = map[string]*Task{}
	}
	q.waiting[t.key] = t
	t.timer = time.AfterFunc(delay, func() { t.ifWaiting(func() { q.start(t) }) })
}

func (q *Queue) stopWaiting(t *Task) {
	t.timer.Stop()
	delete(q.waiting, t.key)
}

func (q *Queue) forget(t *Task) {
	q.tasks, q.bytes, t.work = q.tasks-1, q.bytes-t.bytes, nil
}

func (q *Queue) start(t *Task) {
	q.stopWaiting(t)
	q.due = append(q.due, t)
	if q.workers < maxWorkers {
		q.workers++
		go q.work()
	}
}

func (q *Queue) work() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.due) > 0 {
		t := q.due[0]
		q.due[0], q.due = nil, q.due[1:]
		if q.closed && time.Since(q.lastDone) > patience {
			q.dropped++
			q.forget(t)
		} else {
			q.run(t)
		}
	}
	if q.workers--; q.workers == 0 {
		q.idle.Broadcast()
	}
}

// run does a task that is due, without the lock.
func (q *Queue) run(t *Task) {
	closed := q.closed
	q.mu.Unlock()
	pause := t.work()
	if closed {
		time.Sleep(min(pause, patience/10))
	}
	q.mu.Lock()
	switch {
	case pause == 0 || q.waiting[t.key] != nil:
		q.forget(t)
		if q.closed {
			q.lastDone = time.Now()
		}
	case q.closed:
		q.due = append(q.due, t)
	default:
		// A new Task, since some who added the old one may have yet to release it.
		q.wait(&Task{queue: q, key: t.key, work: t.work, bytes: t.bytes}, pause)
	}
}
