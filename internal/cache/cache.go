// Package cache stores each session's cache entries, as records of their own.
//
// An entry's key holds the session's id and its cache epoch. Moving the epoch on, in
// the session's record, puts all entries out of reach at once. An index for each
// session counts the entries, so that they can be limited and removed.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Store is the caches of a Manager's sessions. An entry's name is a [wire.Digest].
type Store struct {
	sessions *session.Table
	indexes  *table.Table[index]
	inUse    atomic.Bool
}

type indexRow = table.Row[index]

// New returns the caches of a table's sessions.
func New(sessions *session.Table) *Store {
	return &Store{sessions: sessions, indexes: table.New(sessions.DB, schema)}
}

// InUse reports whether this process has stored an entry.
func (s *Store) InUse() bool { return s.inUse.Load() }

// Get returns an entry, or nil. A damaged one is reported, and counts as absent.
func (s *Store) Get(ctx context.Context, scope record.CacheScope, name string) ([]byte, error) {
	if scope.Epoch == 0 {
		return nil, nil
	}
	data, err := s.indexes.Load(ctx, wire.CacheEntryKey(scope.ID, scope.Epoch, name), wire.CacheEntry)
	if errors.Is(err, store.ErrCorrupt) {
		s.indexes.Report(ctx, err)
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("sojourn: read cache entry: %w", err)
	}
	return data, nil
}

// PutFor is Put in the present scope of an open session.
func (s *Store) PutFor(ctx context.Context, h *session.Handle, name string, data []byte, ttl int64) error {
	// The first try goes by what h knows. If the second is out of date too, the cache
	// was cleared after this call began, which comes to the same as just after it.
	for _, stale := range []bool{false, true} {
		scope, err := h.CacheScopeToWrite(ctx, stale)
		if err != nil {
			return err
		}
		if current, err := s.Put(ctx, scope, name, data, ttl); current || err != nil {
			return err
		}
	}
	return nil
}

// Put stores an entry for ttl milliseconds, or with 0 for as long as the session can
// last. It reports whether scope was still the session's: if the cache has been cleared
// since, nothing is stored.
//
// It lists the entry first, so that a sweep can find it. Afterwards it looks at the
// session and the index again, in case a sweep or an eviction has been meanwhile.
func (s *Store) Put(ctx context.Context, scope record.CacheScope, name string, data []byte, ttl int64) (current bool, err error) {
	if len(data) > record.MaxValuesSize {
		return false, fmt.Errorf("sojourn: a cache entry of %d bytes is past the limit of 510 KiB: %w", len(data), store.ErrTooLarge)
	}
	s.inUse.Store(true)
	it := item{idOf(scope.Epoch, name), int64(len(data)), millis.Earlier(scope.LastDeadline, millis.After(clock.NowMillis(), ttl))}
	existed, err := s.list(ctx, scope, it)
	if err != nil {
		return false, err
	}
	key := it.key(scope.ID)
	if err := s.indexes.Overwrite(ctx, key, wire.CacheEntry, data, it.expires, existed); err != nil {
		return false, fmt.Errorf("sojourn: write cache entry: %w", err)
	}

	var owner session.Row
	var listed indexRow
	err = table.Together(
		func() (err error) { owner, err = s.sessions.Read(ctx, scope.ID); return err },
		func() (err error) { listed, err = s.indexes.Read(ctx, wire.CacheIndexKey(scope.ID)); return err })
	if err != nil {
		return false, err
	}
	over := owner.Value.Check(record.Holder{Logins: scope.Logins}, clock.NowMillis())
	switch {
	case over != nil || owner.Value.CacheEpoch != scope.Epoch:
		return false, cmp.Or(s.indexes.Remove(ctx, key, 0), s.Sweep(ctx, scope.ID), over)
	case listed.Value.find(it.entryID) < 0:
		return true, s.indexes.Remove(ctx, key, 0) // It was evicted before it was written.
	}
	return true, s.drop(ctx, scope.ID, listed, index.overflow, listed.Value.due)
}

// list puts an item at the end of a session's index, and reports whether the index
// had one of that name.
func (s *Store) list(ctx context.Context, scope record.CacheScope, it item) (existed bool, err error) {
	_, err = s.update(ctx, scope.ID, indexRow{}, func(x *index, now int64) error {
		existed = x.find(it.entryID) >= 0
		items := make([]item, 0, len(x.items)+1)
		for _, old := range x.items {
			if old.entryID != it.entryID && !millis.Passed(old.expires, now) {
				items = append(items, old)
			}
		}
		x.items, x.due = append(items, it), millis.Earlier(x.due, scope.Deadline)
		return nil
	})
	return existed, err
}

// Delete removes an entry. Its item stays in the index, as the first to go, because a
// Put in flight may yet store an entry that only that item would list.
func (s *Store) Delete(ctx context.Context, scope record.CacheScope, name string) error {
	if scope.Epoch == 0 {
		return nil
	}
	id := idOf(scope.Epoch, name)
	if err := s.indexes.Remove(ctx, id.key(scope.ID), 0); err != nil {
		return err
	}
	_, err := s.update(ctx, scope.ID, indexRow{}, func(x *index, _ int64) error {
		i := x.find(id)
		if i <= 0 {
			return table.ErrUnchanged
		}
		x.items = slices.Concat(x.items[i:i+1], x.items[:i], x.items[i+1:])
		return nil
	})
	return err
}

// Sweep removes the entries that a session can no longer reach.
func (s *Store) Sweep(ctx context.Context, id string) error {
	owner, err := s.sessions.Read(ctx, id)
	if err != nil && !errors.Is(err, store.ErrCorrupt) {
		return err
	}
	listed, err := s.indexes.Read(ctx, wire.CacheIndexKey(id))
	if err != nil {
		return err
	}
	r := &owner.Value
	if !r.Alive(clock.NowMillis()) {
		return s.drop(ctx, id, listed, func(x index) []item { return x.items }, listed.Value.due)
	}
	return s.drop(ctx, id, listed, func(x index) []item {
		return slices.DeleteFunc(slices.Clone(x.items), func(it item) bool { return it.epoch >= r.CacheEpoch })
	}, r.Deadline())
}

// drop removes the entries that pick gives for an index, and then their items, and
// moves the index's due time.
//
// An item goes only if pick still gives it then. One that was put again meanwhile is
// the newest, and must go on listing the entry that its Put has stored.
func (s *Store) drop(ctx context.Context, id string, listed indexRow, pick func(index) []item, due int64) error {
	picked, moveDue := pick(listed.Value), due != listed.Value.due && len(listed.Value.items) > 0
	if len(picked) == 0 && !moveDue && !listed.Junk() {
		return nil
	}
	removed := make(map[entryID]bool, len(picked))
	for _, it := range picked {
		removed[it.entryID] = true
	}
	err := table.InParallel(slices.All(picked), func(_ int, it item) error { return s.indexes.Remove(ctx, it.key(id), 0) })
	if err != nil {
		return err
	}
	_, err = s.update(ctx, id, listed, func(x *index, _ int64) error {
		gone := map[entryID]bool{}
		for _, it := range pick(*x) {
			gone[it.entryID] = removed[it.entryID]
		}
		x.items = slices.DeleteFunc(slices.Clone(x.items), func(it item) bool { return gone[it.entryID] })
		if moveDue {
			x.due = due
		}
		return nil
	})
	return err
}

func (s *Store) update(ctx context.Context, id string, base indexRow, apply func(*index, int64) error) (indexRow, error) {
	return s.indexes.Update(ctx, wire.CacheIndexKey(id), base, table.Edit[index]{Apply: apply})
}
