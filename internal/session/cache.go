package session

import (
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
)

// These are the session's side of its caches. A failure here is its caller's, and
// does not make the response an error.

// CacheScope returns where the session's cache entries are, as it was last seen.
func (h *Handle) CacheScope() record.CacheScope {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cacheScope()
}

func (h *Handle) cacheScope() record.CacheScope {
	if h.state != live {
		return record.CacheScope{}
	}
	return h.row.Value.CacheScope(h.id)
}

// CacheScopeToRead is CacheScope with a fresh look at the session, unless a request
// has only just had one. A session that is over has no entries.
func (h *Handle) CacheScopeToRead(ctx context.Context) (record.CacheScope, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.state == live && (h.req == nil || !h.fresh()) {
		if err := h.reread(ctx); err != nil && !errors.Is(err, record.ErrEnded) {
			return record.CacheScope{}, err
		}
	}
	return h.cacheScope(), nil
}

// CacheScopeToWrite returns the scope of a live session, which it starts if need be.
// If stale is set, what the Handle knows is out of date.
func (h *Handle) CacheScopeToWrite(ctx context.Context, stale bool) (_ record.CacheScope, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	signedIn := h.row.Value.SignedIn()
	switch {
	case h.cacheScope().Epoch == 0:
		err = h.write(ctx, Edit{Apply: func(r *record.Record, _ int64) error { return table.IfChanged(r.StartCache()) }})
	case stale || !h.fresh():
		err = h.reread(ctx)
	}
	if errors.Is(err, record.ErrEnded) {
		h.dropChanges() // The caller now knows that they are lost.
	}
	// The token that a login has offered outlives that login. What its holder made for a
	// visitor is not the user's.
	if err == nil && h.row.Value.SignedIn() != signedIn {
		return record.CacheScope{}, record.ErrReplaced
	}
	return h.cacheScope(), err
}

func (h *Handle) fresh() bool {
	now := clock.NowMillis()
	return now-h.readAt < freshFor && h.row.Value.Alive(now)
}

// reread reads the record, without using the session.
func (h *Handle) reread(ctx context.Context) error {
	row, err := h.svc.Sessions.Read(ctx, h.id)
	if err != nil {
		return err
	}
	now := clock.NowMillis()
	if err := row.Value.Check(h.holder(), now); err != nil {
		h.noteEnd(err)
		return err
	}
	h.adopt(row, now)
	return nil
}

// ClearCache puts the session's cache entries out of reach, and then removes them.
func (h *Handle) ClearCache(ctx context.Context) error {
	scope, err := h.nextCacheEpoch(ctx)
	if err == nil && scope.Epoch != 0 {
		h.svc.Sessions.Report(ctx, h.svc.SweepCache(ctx, scope.ID))
	}
	return err
}

func (h *Handle) nextCacheEpoch(ctx context.Context) (_ record.CacheScope, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.id != "" {
		err = h.noteResult(h.write(ctx, Edit{Apply: func(r *record.Record, _ int64) error { return table.IfChanged(r.ClearCache()) }}))
	}
	return h.cacheScope(), err
}

// ChangeCacheValue stores what change makes of a value that the library keeps about
// the session's caches. It does nothing if those have never been used. change may run
// many times, under locks.
func (h *Handle) ChangeCacheValue(ctx context.Context, name string, change func(record.Value) record.Value) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.state != live {
		return nil
	}
	return h.write(ctx, Edit{Apply: func(r *record.Record, _ int64) error {
		if r.CacheEpoch == 0 {
			return table.ErrUnchanged
		}
		return merge(r, map[string]record.Change{name: {Value: change(r.Values.Get(name))}})
	}})
}

// Revision returns a number that moves with each change made through the Handle, and
// whether the session is stored and in order, with no change pending.
func (h *Handle) Revision() (_ int64, clean bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	dirty, err := h.dirty()
	return h.pending.serial, h.state == live && h.failure == nil && !dirty && err == nil
}
