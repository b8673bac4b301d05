package memcache

import (
	"context"
	"errors"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/kit/batch"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// settings are a store's own, even where it shares its pools.
type settings struct {
	prefix  string // as it is on the server
	timeout time.Duration
	dsn.Pool
}

// server is one store's way to one memcached.
type server struct {
	settings
	pool    *connections
	release func() error
	reads   *batch.Batcher[string, hit]
	writes  *batch.Batcher[write, struct{}]
}

// hit is an item, and when it was read.
type hit struct {
	data []byte
	casID
}

func newServer(p *connections, release func() error, set settings) *server {
	s := &server{settings: set, pool: p, release: release}
	// Half the connections may read and half write.
	distance := &batch.Distance{Lanes: p.size / 2}
	lanes := min(2, distance.Lanes)
	s.reads = batch.New(batch.Config[string, hit]{Run: s.read, Timeout: set.timeout, Lanes: lanes, Distance: distance, Stops: batch.OnCancel})
	s.writes = batch.New(batch.Config[write, struct{}]{
		Run: s.write, Timeout: set.timeout, Lanes: lanes, Distance: distance, Stops: batch.OnCancel,
		Size: func(w write) int { return len(w.data) },
	})
	return s
}

func (s *server) close() error {
	s.reads.Close()
	s.writes.Close()
	return s.release()
}

// sentError is a failure after a write has left, which rules out another try.
type sentError struct{ error }

func (e sentError) Unwrap() error { return e.error }

// exchange runs talk on a connection, and again on another while that is safe
// and could help.
func (s *server) exchange(ctx context.Context, talk func(*conn) error) error {
	for attempts, stale := 0, 0; ; {
		e, err := s.pool.Get(ctx)
		reused := err == nil && e.Reused
		if err == nil {
			var fit bool
			e.Conn.idleSince = e.Used
			if fit, err = e.Conn.during(ctx, talk); fit {
				s.pool.Put(e)
			} else {
				s.pool.Discard(e)
			}
			if err == nil {
				return nil
			}
			if !errors.Is(err, context.Canceled) && !errors.As(err, new(replyError)) {
				s.pool.DropIdle()
			}
		}
		if ctx.Err() != nil || final(err) {
			return s.pool.wrap(err)
		}
		// A connection left from before a restart does not use up an attempt.
		if reused && stale < s.pool.size {
			stale++
			continue
		}
		if attempts++; attempts > s.RetryAttempts || clock.Sleep(ctx, s.RetryDelay) != nil {
			return s.pool.wrap(err)
		}
	}
}

func final(err error) bool {
	return errors.As(err, new(sentError)) || errors.As(err, new(replyError)) ||
		errors.Is(err, pool.ErrCheckout) || errors.Is(err, errNoCAS) || errors.Is(err, store.ErrClosed)
}

// call is exchange for what does not go through a batcher.
func (s *server) call(ctx context.Context, talk func(*conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.exchange(ctx, talk)
}

func (s *server) read(ctx context.Context, calls []batch.Call[string, hit]) error {
	return s.exchange(ctx, func(c *conn) error {
		newest := s.pool.dialled.Load()
		key := func(i int) string { return calls[i].In }
		return c.gets(s.prefix, len(calls), key, func(i int, it item) { calls[i].Out = hit{it.data, casID{it.cas, newest}} })
	})
}

// decode returns the record in a hit, expired or not, and remembers its CAS id.
func (s *server) decode(key string, h hit) (store.Record, error) {
	if h.id == 0 {
		return store.Record{}, store.ErrNotFound
	}
	r, err := envelope.Decode(key, h.data)
	if err == nil {
		s.pool.ids.remember(r, h.casID)
	}
	return r, err
}
