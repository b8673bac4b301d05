package sojourn

import (
	"context"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/wire"
)

// Cache names a cache of values of type T that each session has to itself:
//
//	var reports = sojourn.Cache[Report]("reports")
//
// Entries are records of their own, and are not loaded with the session. They
// are out of reach once the session ends or its user changes, and are then removed.
//
// On a request's session, calls complete even if the client has gone, as a save does.
//
// A key may be any string. An entry may take 510 KiB. A session's caches hold
// 1,000 entries and 32 MiB between them, past which the oldest entries go.
type Cache[T any] string

func (c Cache[T]) entry(key string) string { return wire.Digest(string(c), key) }

// Put stores v under key for ttl, or with 0 for as long as the session lasts. It
// starts the session if that is unsaved.
func (c Cache[T]) Put(ctx context.Context, s *Session, key string, v T, ttl time.Duration) error {
	data, err := Key[T](c).encode(s, &v)
	if err == nil && ttl != 0 {
		err = checkDuration("a cache entry's lifetime", ttl)
	}
	if err != nil {
		return err
	}
	ctx, cancel := s.handle.Context(ctx)
	defer cancel()
	return s.m.caches.PutFor(ctx, &s.handle, c.entry(key), data, millis.Of(ttl))
}

// Get returns the value under key, and whether there is one.
func (c Cache[T]) Get(ctx context.Context, s *Session, key string) (v T, ok bool, err error) {
	ctx, cancel := s.handle.Context(ctx)
	defer cancel()
	scope, err := s.handle.CacheScopeToRead(ctx)
	if err != nil {
		return v, false, err
	}
	return c.get(ctx, s, scope, key)
}

func (c Cache[T]) get(ctx context.Context, s *Session, scope record.CacheScope, key string) (v T, ok bool, err error) {
	data, err := s.m.caches.Get(ctx, scope, c.entry(key))
	if err == nil {
		v, err = Key[T](c).decode(s, data)
	}
	return v, data != nil && err == nil, err
}

// Delete removes the entry under key, if there is one.
func (c Cache[T]) Delete(ctx context.Context, s *Session, key string) error {
	ctx, cancel := s.handle.Context(ctx)
	defer cancel()
	scope, err := s.handle.CacheScopeToRead(ctx)
	if err != nil {
		return err
	}
	return s.m.caches.Delete(ctx, scope, c.entry(key))
}

// PutByToken is [Cache.Put] on the session that [Manager.Load] gives.
func (c Cache[T]) PutByToken(ctx context.Context, m *Manager, token, key string, v T, ttl time.Duration) error {
	s, err := m.Load(ctx, token)
	if err != nil {
		return err
	}
	return c.Put(ctx, s, key, v, ttl)
}

// GetByToken is [Cache.Get] on the session that [Manager.Load] gives.
func (c Cache[T]) GetByToken(ctx context.Context, m *Manager, token, key string) (v T, ok bool, err error) {
	s, err := m.Load(ctx, token)
	if err != nil {
		return v, false, err
	}
	return c.get(ctx, s, s.handle.CacheScope(), key)
}

// ClearCache empties all of the session's caches at once, its cached responses too.
func (s *Session) ClearCache(ctx context.Context) error {
	ctx, cancel := s.handle.Context(ctx)
	defer cancel()
	return s.handle.ClearCache(ctx)
}
