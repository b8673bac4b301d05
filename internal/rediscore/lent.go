package rediscore

import (
	"context"
	"slices"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
)

// Lender is a client of the application's own.
type Lender struct {
	Name     string   // as Client.Name
	Topology string   // Standalone, Cluster or Sentinel
	Addrs    []string // its server, or some nodes of its cluster
	// Lend takes a connection out of the client's pool. On a cluster it must be
	// to addr. If that node came to light by a redirect, key is what was sought.
	Lend func(ctx context.Context, addr, key string) (Conn, error)
}

// lent is the source of a node that the application's client connects to.
type lent struct {
	lender    *Lender
	addr, key string
}

func (s lent) get(context.Context) (*link, error) {
	return &link{conn: &loan{lent: s}}, nil
}

func (lent) put(l *link)  { l.conn.Close() }
func (lent) Close() error { return nil }

// loan is a lent connection. Its client's settings are not ours, and may let it
// outstay a context, so it works on goroutines that can be left behind.
type loan struct {
	lent
	conn Conn
	left chan error // not nil if a call was left behind
}

func (l *loan) Do(ctx context.Context, cmds []Cmd) error {
	own, done := slices.Clone(cmds), make(chan error, 1)
	go func() {
		// The client may have hooks of the application's.
		done <- panics.Catch(func() (err error) {
			if l.conn == nil {
				if l.conn, err = l.lender.Lend(ctx, l.addr, l.key); err != nil {
					return unsent{err}
				}
			}
			return l.conn.Do(ctx, own)
		})
	}()
	select {
	case err := <-done:
		copy(cmds, own)
		return err
	case <-ctx.Done():
		l.left = done
		return ctx.Err()
	}
}

func (l *loan) Close() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if l.left != nil {
			<-l.left
		}
		if l.conn != nil {
			l.conn.Close()
		}
	}()
	if l.left == nil {
		select {
		case <-done: // The next call finds it in the pool.
		case <-time.After(10 * time.Millisecond):
		}
	}
}
