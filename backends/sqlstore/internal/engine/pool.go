package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	connpool "github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/store/dsn"
)

// pool lends a database's connections, and decides what may be tried again.
type pool struct {
	db      *sql.DB
	dialect *Dialect
	params  dsn.Pool
	// distrust, if set, is told when a call began that has run out of time.
	distrust func(since time.Time)
}

// rolledBack marks the error of a write that provably changed nothing.
type rolledBack struct{ error }

func (e rolledBack) Unwrap() error { return e.error }

// do runs f on a connection. It runs f again only if f cannot have committed:
// after contention for as long as ctx lasts, and after a broken connection as
// often as retry_attempts says.
func (p *pool) do(ctx context.Context, f func(*call) error) error {
	retries, spare := p.params.RetryAttempts, -1
	for backoff := 100 * time.Microsecond; ; {
		c := &call{ctx: ctx, dialect: p.dialect}
		began := time.Now()
		err := p.once(c, f)
		if err == nil {
			return nil
		}
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			<-ctx.Done() // A socket can notice the deadline before the context does.
		}
		var pause time.Duration
		switch fault := p.dialect.classify(err); {
		case ctx.Err() != nil:
			if errors.Is(ctx.Err(), context.DeadlineExceeded) && p.distrust != nil && !p.dialect.embedded {
				p.distrust(began)
			}
			return ctx.Err()
		case fault == contended:
			pause, backoff = backoff/2+rand.N(backoff), min(2*backoff, 4*time.Millisecond)
		case fault == rejected, fault == duplicate:
			return rolledBack{err}
		case fault == failed, fault == lost && c.committing, retries == 0, errors.Is(err, connpool.ErrCheckout):
			return err
		default:
			// What broke one connection has likely broken the idle ones, and
			// finding that out is not an attempt.
			if spare < 0 {
				spare = p.db.Stats().Idle
			}
			if spare > 0 {
				spare--
				continue
			}
			retries--
			pause = p.params.RetryDelay
		}
		if clock.Sleep(ctx, pause) != nil {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

func (p *pool) once(c *call, f func(*call) error) (err error) {
	conn, err := p.checkOut(c.ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	rawErr := conn.Raw(func(raw any) error {
		c.conn = raw.(driver.Conn)
		if own, ok := raw.(*connection); ok {
			c.conn, c.prepared = own.Conn, own.prepared
			if p.dialect.embedded {
				// It never waits for a lock, and watching would cost a goroutine.
				c.ctx = context.Background()
			}
		}
		if err = f(c); err == nil {
			return nil
		}
		if fault := p.dialect.classify(err); c.spoiled || fault == lost || fault == demoted {
			return driver.ErrBadConn // closes it
		}
		return nil
	})
	if err == nil {
		return rawErr
	}
	return err
}

func (p *pool) checkOut(ctx context.Context) (*sql.Conn, error) {
	if p.params.CheckoutTimeout == 0 {
		return p.db.Conn(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, p.params.CheckoutTimeout)
	defer cancel()
	conn, err := p.db.Conn(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, connpool.ErrCheckout
	}
	return conn, err
}
