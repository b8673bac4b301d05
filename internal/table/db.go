// Package table reads and changes records by compare-and-set. A change is a
// function: it is applied to a record and stored, and applied again to the newer
// record if another writer came first. The package knows nothing of what a record
// means.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/background"
	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// DB is a store as one Manager uses it: through its transforms, with a bound on
// calls that nobody can cancel, and only until it is closed.
type DB struct {
	store      store.Store
	transforms Transforms
	report     func(context.Context, error)
	limit      detach.Limit
	jobs       background.Queue
	closed     atomic.Bool
}

// NewDB returns a DB on st. A call that has no caller to cancel it is given up after
// callLimit. Failures that no caller can receive go to report.
func NewDB(st store.Store, transforms Transforms, callLimit time.Duration, report func(context.Context, error)) *DB {
	return &DB{store: st, transforms: transforms, report: report, limit: detach.Limit{Duration: callLimit}}
}

// Close finishes the jobs that are owed, and makes later calls fail with
// store.ErrClosed. It leaves the store open.
func (db *DB) Close() {
	if n := db.jobs.Close(); n > 0 {
		db.Report(context.Background(), fmt.Errorf("sojourn: close: the store took no writes, so %d that were owed are dropped, and those sessions may time out early", n))
	}
	db.closed.Store(true)
}

// Report passes on a failure, if there is one, that no caller can receive.
func (db *DB) Report(ctx context.Context, err error) {
	if err != nil {
		db.report(ctx, err)
	}
}

// Detach returns a context with only the values of ctx, for work that must not be
// left half done. Each call to the store under it has the DB's limit to itself.
func (db *DB) Detach(ctx context.Context) context.Context { return db.limit.Context(ctx) }

// DetachIn is Detach in memory of the caller's.
func (db *DB) DetachIn(room *detach.Detached, ctx context.Context) context.Context {
	return db.limit.In(room, ctx)
}

// Unreadable reports whether err concerns one record, and not the whole store.
func Unreadable(err error) bool {
	return store.Unreadable(err) || errors.Is(err, ErrNoKey) || errors.Is(err, errTransform)
}

// refused reports whether err says that another writer came first.
func refused(err error) bool {
	return errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrExists)
}

func (db *DB) get(ctx context.Context, key string) (store.Record, error) {
	if db.closed.Load() {
		return store.Record{}, store.ErrClosed
	}
	r, err := db.store.Get(db.limit.Renew(ctx), key)
	r.Key = key
	return r, err
}

// put creates r, or replaces it if it has a version.
func (db *DB) put(ctx context.Context, r store.Record, confirm, upkeep bool) (store.Version, error) {
	if db.closed.Load() {
		return 0, store.ErrClosed
	}
	if ctx = db.limit.Renew(ctx); confirm {
		ctx = store.Confirm(ctx)
	}
	if upkeep {
		ctx = priority.Upkeep(ctx)
	}
	if r.Version == 0 {
		return db.store.Create(ctx, r)
	}
	return db.store.Replace(ctx, r)
}

func (db *DB) delete(ctx context.Context, key string, v store.Version) error {
	if db.closed.Load() {
		return store.ErrClosed
	}
	return db.store.Delete(db.limit.Renew(ctx), key, v)
}

// Remove deletes a record if it is there, and at version v unless that is 0.
func (db *DB) Remove(ctx context.Context, key string, v store.Version) error {
	if err := db.delete(ctx, key, v); err != nil && !refused(err) {
		return fmt.Errorf("sojourn: delete record %s: %w", key, err)
	}
	return nil
}

// Confirm waits until the last write to key is safe from a failover, and reports
// whether there is a record. A delete at a made-up version does that, and nothing else.
func (db *DB) Confirm(ctx context.Context, key string) (exists bool, err error) {
	if err = db.delete(ctx, key, store.NewVersion()); refused(err) {
		return errors.Is(err, store.ErrConflict), nil
	}
	return false, err
}

// ConfirmAll is Confirm for every earlier write, since a server replicates its writes in order.
func (db *DB) ConfirmAll(ctx context.Context) error {
	return InParallel(slices.All(keyOnEachShard(db.store)), func(_ int, key string) error {
		if _, err := db.Confirm(ctx, key); err != nil {
			return fmt.Errorf("sojourn: earlier ends are unconfirmed: %w", err)
		}
		return nil
	})
}

func keyOnEachShard(s store.Store) []string {
	switch s := s.(type) {
	case interface{ KeyOnEachShard() []string }:
		return s.KeyOnEachShard()
	case interface{ Unwrap() store.Store }:
		return keyOnEachShard(s.Unwrap())
	}
	return []string{"confirm"}
}

// Load returns the body of a record that is only ever stored whole, or nil if there
// is none.
func (db *DB) Load(ctx context.Context, key string, kind wire.Kind) ([]byte, error) {
	r, err := db.get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return db.body(r, err, kind)
}

// body undoes the transforms of a record that the store gave, with the error err.
func (db *DB) body(r store.Record, err error, kind wire.Kind) (body []byte, _ error) {
	if err == nil {
		body, err = db.transforms.unwrap(r, kind)
	}
	if err != nil && Unreadable(err) {
		err = recordError(r.Key, err)
	}
	return body, err
}

func recordError(key string, err error) error { return fmt.Errorf("sojourn: record %s: %w", key, err) }

// Overwrite stores a body whatever is under its key. exists is the caller's guess,
// which saves a call if it is right.
func (db *DB) Overwrite(ctx context.Context, key string, kind wire.Kind, body []byte, expires int64, exists bool) error {
	value, err := db.transforms.wrap(key, append(wire.Begin(nil, kind), body...))
	if err != nil {
		return err
	}
	conflicts := 0
	for range maxFailures {
		var old store.Record
		if exists {
			switch old, err = db.get(ctx, key); {
			case errors.Is(err, store.ErrCorrupt):
				old, err = store.Record{}, db.Remove(ctx, key, 0)
			case errors.Is(err, store.ErrNotFound):
				old, err = store.Record{}, nil
			}
			if err != nil {
				return err
			}
		}
		_, err = db.put(ctx, store.Record{Key: key, Value: value, Version: old.Version, Expires: clock.Time(expires)}, false, false)
		if !refused(err) && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		// A second lost race counts as having been overwritten. The first may have
		// been lost to Rewrite, which stores nothing new.
		if errors.Is(err, store.ErrConflict) {
			conflicts++
		}
		if conflicts == 2 {
			return nil
		}
		exists = !errors.Is(err, store.ErrNotFound)
	}
	return errRaced
}

// scan yields the records of the kinds that are wanted, and any failure of the store.
func (db *DB) scan(ctx context.Context, want func(wire.Kind) bool) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		if db.closed.Load() {
			yield(store.Record{}, store.ErrClosed)
			return
		}
		for r, err := range db.store.Scan(ctx, "") {
			if (want(wire.KindOf(r.Key)) || err != nil && !Unreadable(err)) && !yield(r, err) {
				return
			}
		}
	}
}

// Clean calls handle, unless that is nil, for each record that is due, several at a
// time. It then has the store reclaim what has expired. Unreadable records are
// reported and passed over.
func (db *DB) Clean(ctx context.Context, handle func(store.Record) error) (err error) {
	if db.closed.Load() {
		return store.ErrClosed
	}
	if handle != nil {
		err = InParallel(db.store.Due(ctx, clock.Now()), func(r store.Record, err error) error {
			if err == nil {
				err = handle(r)
			}
			if Unreadable(err) {
				db.Report(ctx, err)
				return nil
			}
			return err
		})
	}
	if _, purgeErr := db.store.Purge(ctx); cmp.Or(err, purgeErr) != nil {
		return fmt.Errorf("sojourn: clean up: %w", errors.Join(err, purgeErr))
	}
	return nil
}
