// Package pool keeps the connections to a server: how many there are, how long they
// live, and which stores share them. database/sql pools its own, on this package's Dialer.
package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrCheckout is the error of a call that got no connection in time.
var ErrCheckout = errors.New("no connection came free within checkout_timeout: raise that, or max_pool_size")

// Pool holds the connections to one server.
type Pool[C any] struct {
	dialer *Dialer[C]
	limits Limits
	turns  chan struct{} // one element for each connection that is in use

	mu     sync.Mutex
	idle   []*Entry[C] // the last used is last
	reaper *time.Timer // set while more than one is idle
	closed bool
}

// New returns an empty pool. See [NewDialer] for its arguments.
func New[C any](l Limits, connect func(context.Context) (C, error), discard func(C)) *Pool[C] {
	return &Pool[C]{dialer: NewDialer(l, connect, discard), limits: l, turns: make(chan struct{}, l.MaxSize)}
}

// Get returns a connection, for Put or Discard.
func (p *Pool[C]) Get(ctx context.Context) (*Entry[C], error) {
	if err := p.takeTurn(ctx); err != nil {
		return nil, err
	}
	if e := p.takeIdle(); e != nil {
		if !p.dialer.Replaceable(e) {
			return e, nil
		}
		p.dialer.discard(e.Conn)
	}
	var e *Entry[C]
	defer func() {
		if e == nil {
			<-p.turns
		}
	}()
	e, err := p.dialer.Dial(ctx)
	return e, err
}

func (p *Pool[C]) takeTurn(ctx context.Context) error {
	select {
	case p.turns <- struct{}{}:
		return nil
	default:
	}
	var limit <-chan time.Time
	if p.limits.CheckoutTimeout > 0 {
		limit = time.After(p.limits.CheckoutTimeout)
	}
	select {
	case p.turns <- struct{}{}:
		return nil
	case <-limit:
		return ErrCheckout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pool[C]) takeIdle() (e *Entry[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle) - 1; n >= 0 {
		e, p.idle = p.idle[n], p.idle[:n]
	}
	return e
}

// Put takes back a connection that has just answered.
func (p *Pool[C]) Put(e *Entry[C]) {
	e.Reused, e.Used = true, time.Now()
	p.mu.Lock()
	if p.closed || len(p.idle) >= p.limits.MaxIdle {
		p.mu.Unlock()
		p.Discard(e)
		return
	}
	p.idle = append(p.idle, e)
	p.scheduleReaper()
	p.mu.Unlock()
	<-p.turns
}

// Discard takes back a connection that is of no more use.
func (p *Pool[C]) Discard(e *Entry[C]) {
	p.dialer.discard(e.Conn)
	<-p.turns
}

// Fill makes sure of n connections.
func (p *Pool[C]) Fill(ctx context.Context, n int) error {
	for range n {
		e, err := p.Get(ctx)
		if err != nil {
			return err
		}
		defer p.Put(e)
	}
	return nil
}

// DropIdle closes the idle connections. What has broken one has most likely broken them.
func (p *Pool[C]) DropIdle() { p.drop(func() int { return len(p.idle) }) }

// drop closes as many of the longest idle as count says, under the lock.
func (p *Pool[C]) drop(count func() int) {
	p.mu.Lock()
	n := count()
	dropped := slices.Clone(p.idle[:n])
	p.idle = slices.Delete(p.idle, 0, n)
	p.scheduleReaper()
	p.mu.Unlock()
	for _, e := range dropped {
		p.dialer.discard(e.Conn)
	}
}

// scheduleReaper sees that connections close once they have been idle for too long. The
// last stays, so that a quiet site's next request need not wait for a connect.
func (p *Pool[C]) scheduleReaper() {
	if p.reaper != nil || len(p.idle) < 2 {
		return
	}
	left := func(e *Entry[C]) time.Duration { return p.limits.MaxIdleTime - time.Since(e.Used) }
	p.reaper = time.AfterFunc(left(p.idle[0]), func() {
		p.drop(func() (n int) {
			for n < len(p.idle)-1 && left(p.idle[n]) <= 0 {
				n++
			}
			p.reaper = nil
			return n
		})
	})
}

// Close closes the idle connections, and the others as they come back.
func (p *Pool[C]) Close() error {
	p.dialer.Close()
	p.drop(func() int {
		if p.closed = true; p.reaper != nil {
			p.reaper.Stop()
		}
		return len(p.idle)
	})
	return nil
}
