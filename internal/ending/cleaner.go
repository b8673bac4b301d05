package ending

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Cleaner does the work that falls due with time: it delivers ends to listeners,
// removes the caches of sessions that have timed out, and has the store reclaim
// expired records. Any number of processes may clean at once.
type Cleaner struct {
	Sessions        *session.Table
	Policy          *record.Policy
	ListenerTimeout time.Duration
	Caches          Caches
	// Lag is told how overdue each piece of work was.
	Lag func(context.Context, time.Duration)

	listenersMu sync.Mutex
	listeners   []Listener

	mu     sync.Mutex
	stop   func() // nil unless it is running in the background
	closed bool
}

// Caches is what the cleaner needs of sessions' caches.
type Caches interface {
	// InUse reports whether this process has stored an entry.
	InUse() bool
	// Sweep removes the entries that a session can no longer reach.
	Sweep(ctx context.Context, id string) error
}

// Start cleans in the background at an interval, in place of any earlier one. With
// 0, it only stops that.
func (c *Cleaner) Start(interval time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return store.ErrClosed
	}
	c.halt()
	if interval == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	running := new(sync.WaitGroup)
	c.stop = func() { cancel(); running.Wait() }
	running.Go(func() { c.loop(ctx, interval, running) })
	return nil
}

func (c *Cleaner) loop(ctx context.Context, interval time.Duration, running *sync.WaitGroup) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	report := func(err error) {
		if ctx.Err() == nil {
			c.Sessions.Report(ctx, err)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Asking what is due is a full scan on some stores, so it takes a reason.
		askDue := len(c.currentListeners()) > 0 || c.Caches.InUse()
		// A slow listener is left running, and does not hold up the next run.
		report(panics.Catch(func() error { return c.clean(ctx, askDue, deliveries{running, report}) }))
	}
}

// Stop stops the background cleaning, and waits for it.
func (c *Cleaner) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
}

// Close is Stop for good.
func (c *Cleaner) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.halt()
}

func (c *Cleaner) halt() {
	if c.stop != nil {
		c.stop()
		c.stop = nil
	}
}

// Run cleans once, and waits for the deliveries.
func (c *Cleaner) Run(ctx context.Context) error {
	var (
		running sync.WaitGroup
		once    sync.Once
		late    error
	)
	err := c.clean(ctx, true, deliveries{&running, func(err error) { once.Do(func() { late = err }) }})
	running.Wait()
	return errors.Join(err, panics.Resume(late))
}

func (c *Cleaner) clean(ctx context.Context, askDue bool, d deliveries) error {
	if !askDue {
		return c.Sessions.Clean(ctx, nil)
	}
	listening := len(c.currentListeners()) > 0
	return c.Sessions.Clean(ctx, func(due store.Record) error {
		switch kind := wire.KindOf(due.Key); {
		case kind == wire.CacheIndex:
			c.Lag(ctx, clock.Now().Sub(due.Due))
			return c.Caches.Sweep(ctx, wire.CacheIndexOwner(due.Key))
		case kind == wire.Session && listening:
			row, err := c.Sessions.Decode(due, nil)
			if err != nil || !c.Policy.Realm.Covers(&row.Value) {
				return err
			}
			c.Lag(ctx, clock.Now().Sub(due.Due))
			return c.startDelivery(ctx, due.Key, row, d)
		}
		return nil
	})
}
