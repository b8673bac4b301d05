package memcache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/kit/gate"
	"github.com/sojourn/sojourn/store"
)

// namespace is the store: one prefix on a set of servers.
type namespace struct {
	prefix  string // as it was given
	tls     string // for Inspect
	timeout time.Duration
	servers []*server
	pick    func(key string) (int, error)

	gate    gate.Gate
	closing sync.Mutex
}

// Timeout returns the time within which each call is answered.
func (n *namespace) Timeout() time.Duration { return n.timeout }

// route returns the server of a key, for a call that can start.
func (n *namespace) route(ctx context.Context, key string, input error) (*server, error) {
	if err := n.gate.Check(ctx, input); err != nil {
		return nil, err
	}
	i, err := n.pick(key)
	if err != nil {
		return nil, err
	}
	return n.servers[i], nil
}

func (n *namespace) Get(ctx context.Context, key string) (store.Record, error) {
	s, err := n.route(ctx, key, store.CheckKey(key))
	if err != nil {
		return store.Record{}, err
	}
	for {
		h, err := s.reads.Do(ctx, key)
		if err != nil {
			return store.Record{}, err
		}
		r, err := s.decode(key, h)
		if err != nil || !r.Expired(clock.Now()) {
			return r, err
		}
		// Left there, it would still be alive to a process with a slower clock.
		switch err := s.do(ctx, write{intent: reap, key: key, seen: h.casID}); {
		case err == nil:
			return store.Record{}, store.ErrNotFound
		case !errors.Is(err, store.ErrConflict):
			return store.Record{}, err
		}
	}
}

func (n *namespace) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return n.put(ctx, create, r)
}

func (n *namespace) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	return n.put(ctx, replace, r)
}

func (n *namespace) put(ctx context.Context, in intent, r store.Record) (store.Version, error) {
	s, err := n.route(ctx, r.Key, r.Check())
	if err != nil {
		return 0, err
	}
	w := write{intent: in, key: r.Key, exptime: exptime(r.Expires)}
	if in == replace {
		w.version, w.seen = r.Version, s.pool.ids.recall(r.Version)
	}
	r.Version = store.NewVersion()
	w.data = envelope.Append(nil, r)
	if err := s.do(ctx, w); err != nil {
		return 0, err
	}
	return r.Version, nil
}

func (n *namespace) Delete(ctx context.Context, key string, v store.Version) error {
	s, err := n.route(ctx, key, store.CheckKey(key))
	if err != nil {
		return err
	}
	return s.do(ctx, write{intent: remove, key: key, version: v, seen: s.pool.ids.recall(v)})
}

// Purge has nothing to do: memcached reclaims what expires.
func (n *namespace) Purge(ctx context.Context) (int, error) { return 0, n.gate.Check(ctx, nil) }

func (n *namespace) Close() (err error) {
	n.closing.Lock()
	defer n.closing.Unlock()
	if n.gate.Close() {
		for _, s := range n.servers {
			err = errors.Join(err, s.close())
		}
	}
	return err
}
