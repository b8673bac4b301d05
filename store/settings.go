package store

import (
	"context"
	"time"
)

// TTL returns the ttl parameter of the DSN that s was opened with, and whether
// there was one. It sees through wrappers that embed a Store, or have an
// Unwrap() Store method.
func TTL(s Store) (time.Duration, bool) {
	if o, ok := find[*opened](s); ok {
		return o.dsn.TTL, o.dsn.HasTTL
	}
	return 0, false
}

// ReadTimeout returns the time within which s answers each call, or 0 if that is not
// known. A backend says so with a method Timeout() time.Duration; for one without, it
// is the DSN's read_timeout, if that is given. It sees through wrappers as [TTL] does.
func ReadTimeout(s Store) time.Duration {
	if t, ok := find[interface{ Timeout() time.Duration }](s); ok {
		return t.Timeout()
	}
	if o, ok := find[*opened](s); ok && o.dsn.Has("read_timeout") {
		return o.dsn.ReadTimeout
	}
	return 0
}

// KeepsRecords reports whether s is sure, just now, not to lose one record and keep one
// that was written before or after it, as a cache that evicts or a set of shards may. The
// session layer then spares requests a look at their user's list of sessions.
//
// A backend says so with a method KeepsRecords() bool, which must not wait. A wrapper
// speaks for what it wraps only if it has an Unwrap() Store method.
func KeepsRecords(s Store) bool {
	switch s := s.(type) {
	case interface{ KeepsRecords() bool }:
		return s.KeepsRecords()
	case interface{ Unwrap() Store }:
		return KeepsRecords(s.Unwrap())
	}
	return false
}

// find returns the outermost of s and the stores that it wraps to be a T.
func find[T any](s Store) (t T, ok bool) {
	for pastOpened := false; s != nil; {
		if t, ok = s.(T); ok {
			return t, true
		}
		_, isOpened := s.(*opened)
		pastOpened = pastOpened || isOpened
		switch w, unwraps := s.(interface{ Unwrap() Store }); {
		case unwraps:
			s = w.Unwrap()
		case pastOpened:
			return t, false
		default:
			s = openedWithin(s)
		}
	}
	return t, false
}

// openedWithin returns the store from Open that s passes its calls on to, or nil.
//
// Most wrappers embed a Store and have no Unwrap method, so the only way in is a call
// of the interface. This one is made under a context that has ended, for which the
// contract has any store do nothing.
func openedWithin(s Store) (found Store) {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), openedKey{}, &found))
	cancel()
	defer func() { _ = recover() }() // A test's stub may lack the method, and wraps nothing.
	_, _ = s.Purge(ctx)
	return found
}

type openedKey struct{}

// Purge also answers openedWithin.
func (o *opened) Purge(ctx context.Context) (int, error) {
	if found, ok := ctx.Value(openedKey{}).(*Store); ok {
		*found = o
		return 0, ctx.Err()
	}
	return o.Store.Purge(ctx)
}
