package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/batch"
	"github.com/sojourn/sojourn/kit/gate"
	"github.com/sojourn/sojourn/store"
)

// A statement costs as much as twenty rows. So two batches of one kind may be
// under way at once, but only one of writes while they hold a crowd of calls.
const lanes, crowd = 2, 6

// Store is one namespace of a table.
type Store struct {
	pool    *pool
	table   *table
	timeout time.Duration
	link    func() *Link // the newest connection; nil on a caller's pool

	reads    *batch.Batcher[string, row]
	writes   [kinds]*batch.Batcher[write, bool]
	confirms *batch.Batcher[struct{}, struct{}]

	gate  gate.Gate
	close func() error
}

func newStore(p *pool, t *table, timeout time.Duration, release func() error) *Store {
	s := &Store{pool: p, table: t, timeout: timeout}
	stops := batch.OnCancel
	if t.Dialect == Oracle {
		stops = batch.AtDeadline // go-ora asks the server to cancel, and waits for it.
	}
	reads := batch.Config[string, row]{
		Run: s.readBatch, Timeout: timeout, Lanes: lanes, MaxCalls: maxBatch, Stops: stops,
	}
	writes := batch.Config[write, bool]{
		Run: s.writeBatch, Timeout: timeout, Lanes: lanes, Crowd: crowd, MaxCalls: maxBatch, Stops: stops,
		Key:  func(w write) string { return w.key },
		Size: func(w write) int { return len(w.data) },
	}
	if t.embedded {
		writes.Lanes = 1 // There is one write lock.
	} else {
		reads.Distance = &batch.Distance{Lanes: p.params.MaxSize / 2}
		writes.Distance = reads.Distance
	}
	s.reads = batch.New(reads)
	s.confirms = batch.New(batch.Config[struct{}, struct{}]{Run: s.awaitReplicas, Timeout: timeout, Stops: stops})
	for k := range s.writes {
		if k == 0 || t.applyMany != nil {
			s.writes[k] = batch.New(writes)
		} else {
			s.writes[k] = s.writes[0] // One transaction takes every kind.
		}
	}
	s.close = sync.OnceValue(func() error {
		s.gate.Close()
		s.reads.Close()
		s.confirms.Close()
		for _, w := range s.writes {
			w.Close()
		}
		return release()
	})
	return s
}

// failure names the source of an error from the pool.
func (s *Store) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlstore: %s table %s: %w", s.table.name, s.table.label, err)
}

// unbatched runs f, which makes its own round trips, within the store's timeout.
func (s *Store) unbatched(ctx context.Context, f func(context.Context) error) error {
	if err := s.gate.Check(ctx, nil); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := f(limited)
	if err == nil {
		return nil
	}
	if limited.Err() != nil {
		err = fmt.Errorf("no answer within %v (read_timeout): %w", s.timeout, err)
	}
	return s.gate.Check(ctx, s.failure(err))
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string) (store.Record, error) {
	if err := s.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return store.Record{}, err
	}
	for range maxRaces {
		r, err := s.reads.Do(ctx, key)
		if err == nil {
			err = r.check()
		}
		if err != nil {
			return store.Record{}, err
		}
		if !r.expired(now()) {
			return r.record(key), nil
		}
		// While the row is there, a process with a slower clock could renew it.
		if gone, err := s.send(ctx, eviction(key, r)); err != nil {
			return store.Record{}, err
		} else if gone {
			return store.Record{}, store.ErrNotFound
		}
	}
	return store.Record{}, s.failure(errRaces)
}

// maxRaces bounds how often a call starts again because the row changed between
// two of its statements. Only a table that ignores writes gets that far.
const maxRaces = 100

var errRaces = errors.New("writes keep having no effect: look for a trigger, a policy or a unique index that Sojourn did not make")

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, r store.Record) (store.Version, error) {
	if err := s.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	w := newWrite(creating, r)
	for range maxRaces {
		if done, err := s.send(ctx, w); err != nil {
			return 0, err
		} else if done {
			return store.Version(w.version), nil
		}
		switch _, err := s.Get(ctx, r.Key); {
		case err == nil:
			return 0, store.ErrExists
		case !errors.Is(err, store.ErrNotFound):
			return 0, err
		}
	}
	return 0, s.failure(errRaces)
}

// Replace implements store.Store.
func (s *Store) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	if err := s.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	if r.Version != 0 {
		w := newWrite(replacing, r)
		if done, err := s.send(ctx, w); err != nil {
			return 0, err
		} else if done {
			return store.Version(w.version), nil
		}
	}
	if _, err := s.Get(ctx, r.Key); err != nil {
		return 0, err
	}
	return 0, store.ErrConflict
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string, v store.Version) error {
	if err := s.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return err
	}
	w := write{kind: deleting, key: key, expect: int64(v), aliveAt: now()}
	for range maxRaces {
		if done, err := s.send(ctx, w); done || err != nil {
			return err
		}
		switch _, err := s.Get(ctx, key); {
		case v == 0 && errors.Is(err, store.ErrCorrupt):
			w.aliveAt = whenever
		case errors.Is(err, store.ErrNotFound):
			return s.confirmed(ctx, err)
		case err != nil:
			return err
		case v != 0:
			return s.confirmed(ctx, store.ErrConflict)
		default:
			w.aliveAt = now()
		}
	}
	return s.failure(errRaces)
}

// send makes a write, and reports whether its condition held.
func (s *Store) send(ctx context.Context, w write) (bool, error) {
	return s.writes[w.kind].Do(ctx, w)
}

func newWrite(k kind, r store.Record) write {
	return write{
		kind: k, key: r.Key, expect: int64(r.Version), aliveAt: now(),
		version: int64(store.NewVersion()), expires: clock.Millis(r.Expires), due: clock.Millis(r.Due),
		data: append([]byte{}, r.Value...), // Drivers take nil for NULL.
	}
}

// Close implements store.Store.
func (s *Store) Close() error { return s.close() }

// Timeout returns the time within which each call is answered.
func (s *Store) Timeout() time.Duration { return s.timeout }

// KeepsRecords reports that nothing is evicted. A failover goes back to one moment for all rows.
func (s *Store) KeepsRecords() bool { return true }
