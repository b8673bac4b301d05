package store

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Store is one namespace of versioned, expiring values.
//
// A Store is safe for concurrent use, and operations on one key are
// linearizable across every handle on the same data. A record whose Expires has
// come, by the application's clock, is absent for every method, purged or not.
// Where machines with different clocks share the data, a call that finds such a
// record under its key should remove it before it answers, so that a slower
// clock cannot bring it back. That removal, and a Create over such a record, must
// be conditional on its version: another caller may have just replaced it.
//
// A Store keeps no slice that it is given, and the caller owns each slice that
// it gets.
//
// Every round trip ends with its context, and within the store's own timeout. A
// call whose context has already ended does nothing and returns that context's
// error. A write that fails with any error but this package's may or may not
// have happened, and the Store never sends it again: a replay would look like a
// conflict, and the caller would apply its change twice.
//
// Keys that fail [CheckKey] and records that fail [Record.Check] are refused
// with those errors, and what was stored stays.
type Store interface {
	// Get returns the record under key, or ErrNotFound.
	Get(ctx context.Context, key string) (Record, error)

	// Create stores r, ignoring r.Version, or returns ErrExists. It returns
	// the new version, or 0 if the server does not say: then read again.
	Create(ctx context.Context, r Record) (Version, error)

	// Replace stores r if the stored record is at r.Version, and returns the
	// new version as Create does. It returns ErrConflict for any other version,
	// 0 included, and ErrNotFound if there is no record. Under a context from
	// [Confirm], success means that a failover cannot undo the write.
	Replace(ctx context.Context, r Record) (Version, error)

	// Delete removes the record under key if it is at version v, or whatever
	// its version if v is 0. It returns ErrConflict or ErrNotFound as Replace
	// does. With v 0 it also removes a value that Get reports as ErrCorrupt.
	//
	// Where the server has replicas, each of those three answers means that a
	// failover can undo neither this call nor an earlier write to key.
	Delete(ctx context.Context, key string, v Version) error

	// Scan yields the records whose keys start with prefix, in no order. It
	// streams, covers every shard, and yields at least once each record that
	// lives throughout. The loop's body may be slow and may call the store.
	//
	// An unreadable record is yielded as its Key with ErrCorrupt or ErrFormat,
	// and the scan goes on. Any other error is the last thing yielded.
	Scan(ctx context.Context, prefix string) iter.Seq2[Record, error]

	// Due yields, under the rules of Scan, the records whose Due is set and is
	// not after now. Wherever the server can index, it costs what is due and
	// not what is stored; elsewhere see [ScanDue].
	Due(ctx context.Context, now time.Time) iter.Seq2[Record, error]

	// Purge reclaims the space of all expired records where the server does not,
	// and returns how many it removed.
	Purge(ctx context.Context) (int, error)

	// Close releases the store, but not a client, pool or file that the caller
	// supplied. It may be called twice, and during other calls. Later calls of
	// the other methods return ErrClosed.
	Close() error
}

// Errors of a [Store]. Test for them with [errors.Is].
var (
	ErrNotFound   = errors.New("store: no such record")
	ErrExists     = errors.New("store: record exists")
	ErrConflict   = errors.New("store: record has changed since it was read")
	ErrClosed     = errors.New("store: closed")
	ErrInvalidKey = errors.New("store: invalid key")
	ErrTooLarge   = errors.New("store: value too large")

	// ErrCorrupt means that something other than a record lies under the key.
	ErrCorrupt = errors.New("store: damaged record")
	// ErrFormat means that a later release wrote the record. No method
	// overwrites or deletes such a record.
	ErrFormat = errors.New("store: record is in a newer format than this build reads; upgrade Sojourn")
)

// Unreadable reports whether err concerns one record that cannot be read, as
// opposed to the store as a whole.
func Unreadable(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.Is(err, ErrFormat)
}

type confirmKey struct{}

// Confirm returns a context under which [Store.Replace] succeeds only once a
// failover cannot undo it. The session layer uses it to end sessions.
func Confirm(ctx context.Context) context.Context {
	return context.WithValue(ctx, confirmKey{}, true)
}

// NeedsConfirm reports whether ctx comes from [Confirm]. Only backends that
// replicate asynchronously need ask.
func NeedsConfirm(ctx context.Context) bool {
	return ctx.Value(confirmKey{}) != nil
}

// ScanDue answers [Store.Due] by scanning all of s, for backends with no index.
func ScanDue(ctx context.Context, s Store, now time.Time) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range s.Scan(ctx, "") {
			if Unreadable(err) {
				continue // It has no due time.
			}
			if (err != nil || r.IsDue(now)) && !yield(r, err) {
				return
			}
		}
	}
}
