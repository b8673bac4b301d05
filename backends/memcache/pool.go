package memcache

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/pool"
)

// connections are those to one server, with what the stores that share them know of it.
type connections struct {
	*pool.Pool[*conn]
	addr    string
	size    int
	listing chan struct{} // held while the server lists its keys
	dialled atomic.Uint64 // the serial of the newest connection
	ids     casTable
}

var pools pool.Registry[*connections]

func newConnections(d dialer, limits pool.Limits) *connections {
	p := &connections{addr: d.addr, size: limits.MaxSize, listing: make(chan struct{}, 1)}
	p.Pool = pool.New(limits, func(ctx context.Context) (*conn, error) {
		c, err := d.connect(ctx)
		if err == nil {
			c.serial = p.dialled.Add(1)
		}
		return c, err
	}, (*conn).discard)
	return p
}

func (p *connections) wrap(err error) error { return fmt.Errorf("memcached at %s: %w", p.addr, err) }
