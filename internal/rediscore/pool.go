package rediscore

import (
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/pool"
)

// own is the source of a node that we connect to ourselves.
type own struct {
	pool    *pool.Pool[*link]
	release func() error
}

var pools pool.Registry[*pool.Pool[*link]]

// source returns a pool for addr: the process's, if the DSN says persistent.
func (d *dialer) source(key pool.Key, addr string) source {
	tier := "node "
	if d.sentinels {
		tier = "sentinel "
	}
	// Nothing here can fail: making a pool dials nothing.
	p, release, _ := pools.Acquire(context.Background(), key, tier+addr, func() (*pool.Pool[*link], error) {
		return pool.New(d.limits, func(ctx context.Context) (*link, error) { return d.dial(ctx, addr) }, func(l *link) { l.conn.Close() }), nil
	})
	return own{p, release}
}

func (s own) get(ctx context.Context) (*link, error) {
	e, err := s.pool.Get(ctx)
	switch {
	case errors.Is(err, pool.ErrCheckout):
		return nil, err
	case err != nil:
		return nil, unsent{err}
	}
	e.Conn.entry = e
	return e.Conn, nil
}

func (s own) put(l *link) {
	if l.broken {
		s.pool.DropIdle()
	}
	if l.broken || l.socket.closed.Load() {
		s.pool.Discard(l.entry)
	} else {
		s.pool.Put(l.entry)
	}
}

func (s own) Close() error { return s.release() }
