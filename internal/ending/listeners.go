package ending

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
)

// Listener hears of the end of a session.
type Listener func(ctx context.Context, id string, row session.Row) error

// Listen adds a listener. From then on, sessions are kept until it has heard of them.
func (c *Cleaner) Listen(l Listener) {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	c.listeners = append(slices.Clip(c.listeners), l)
	c.Policy.Listening.Store(true)
}

func (c *Cleaner) currentListeners() []Listener {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	return c.listeners
}

// deliveries are those that one run of the cleaner has started. They may outlast it.
type deliveries struct {
	running *sync.WaitGroup
	fail    func(error) // gets the store's failures
}

// slowDelivery is how long a delivery may hold up those behind it.
const slowDelivery = 500 * time.Millisecond

// startDelivery claims a due session, and delivers its end. It returns when that is
// done or has taken too long.
func (c *Cleaner) startDelivery(ctx context.Context, id string, due session.Row, d deliveries) error {
	var claimed bool
	row, err := c.Sessions.Update(ctx, id, due, session.Edit{Confirm: true, Apply: func(r *record.Record, now int64) error {
		claimed = r.Claim(c.Policy, 2*millis.Of(c.ListenerTimeout), now)
		return table.IfChanged(claimed)
	}})
	if err != nil || !claimed {
		return err
	}
	done := make(chan struct{})
	d.running.Go(func() {
		defer close(done)
		if err := panics.Catch(func() error { return c.deliver(ctx, id, row) }); err != nil {
			d.fail(err)
		}
	})
	select {
	case <-done:
	case <-time.After(slowDelivery):
	}
	return nil
}

// deliver calls the listeners, and then removes the record or sets its next try.
func (c *Cleaner) deliver(ctx context.Context, id string, claimed session.Row) error {
	attempt := claimed.Value.Delivery.Attempts
	failure := c.callListeners(ctx, id, claimed)
	if failure != nil && ctx.Err() == nil {
		c.Sessions.Report(ctx, fmt.Errorf("sojourn: listener for the end of session %s, attempt %d: %w", id, attempt, failure))
	}
	_, err := c.Sessions.Update(c.Sessions.Detach(ctx), id, claimed, session.Edit{Apply: func(r *record.Record, now int64) error {
		return table.IfChanged(r.Delivered(attempt, failure == nil, now))
	}})
	return err
}

func (c *Cleaner) callListeners(ctx context.Context, id string, row session.Row) (failure error) {
	ctx, cancel := context.WithTimeout(ctx, c.ListenerTimeout)
	defer cancel()
	listeners := c.currentListeners()
	results := make(chan error, len(listeners))
	for _, listen := range listeners {
		go func() {
			err := errors.New("its goroutine exited")
			defer func() { results <- err }()
			err = panics.Catch(func() error { return listen(ctx, id, row) })
		}()
	}
	// A listener that ignores its context is left behind, a moment after it ends.
	timedOut, abandon := ctx.Done(), (<-chan time.Time)(nil)
	for waiting := len(listeners); waiting > 0; {
		select {
		case err := <-results:
			failure, waiting = errors.Join(failure, err), waiting-1
		case <-timedOut:
			timedOut, abandon = nil, time.After(min(time.Second, c.ListenerTimeout/2))
		case <-abandon:
			return errors.Join(failure, ctx.Err())
		}
	}
	return failure
}
