// Package keyvalue is the plain key-value table that session libraries expect,
// on top of a store.
//
// A record's key is "a:", the table's kind, ":" and the SHA-256 of the caller's
// name for it in base64url. Its value is a format byte and the caller's value.
package keyvalue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/adapters"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/store"
)

const (
	format     = 1
	digestSize = 43 // of SHA-256, in base64
)

// Table is one adapter's part of a namespace.
type Table struct {
	store     store.Store
	prefix    string
	log       *slog.Logger
	hints     hints
	stopPurge func()
}

// New returns the table of one kind of adapter, and starts purging.
func New(s store.Store, kind string, opts *adapters.Options) *Table {
	opts = cmp.Or(opts, &adapters.Options{})
	t := &Table{store: s, prefix: "a:" + kind + ":", log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	t.stopPurge = startPurging(s, cmp.Or(opts.PurgeInterval, time.Minute), t.log)
	return t
}

// Close stops the purging, and leaves the store open.
func (t *Table) Close() error {
	t.stopPurge()
	return nil
}

// Key returns the key for a name, which cannot be recovered from it.
func (t *Table) Key(name string) string {
	sum := sha256.Sum256([]byte(name))
	var digest [digestSize]byte
	base64.RawURLEncoding.Encode(digest[:], sum[:])
	return t.prefix + string(digest[:])
}

// IsKey reports whether s has the shape of what Key returns.
func (t *Table) IsKey(s string) bool {
	return len(s) == len(t.prefix)+digestSize && strings.HasPrefix(s, t.prefix) && store.CheckKey(s) == nil
}

func pack(r store.Record) store.Record {
	r.Value = append(append(make([]byte, 0, 1+len(r.Value)), format), r.Value...)
	return r
}

func unpack(r store.Record, err error) (store.Record, error) {
	switch {
	case err != nil:
		return r, err
	case len(r.Value) == 0 || r.Value[0] == 0 || r.Value[0] >= ' ': // No format is a printable character.
		return r, store.ErrCorrupt
	case r.Value[0] > format:
		return r, store.ErrFormat
	}
	r.Value = r.Value[1:]
	return r, nil
}

// Get is the store's, but a damaged record counts as absent, so that its user can
// log in again.
func (t *Table) Get(ctx context.Context, key string) (store.Record, error) {
	r, err := unpack(t.store.Get(ctx, key))
	if errors.Is(err, store.ErrCorrupt) {
		t.damaged(ctx, key)
		return store.Record{}, store.ErrNotFound
	}
	return r, err
}

func (t *Table) damaged(ctx context.Context, key string) {
	t.log.WarnContext(ctx, "sojourn: a damaged record counts as absent", "key", key)
}

// Create is the store's.
func (t *Table) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return t.store.Create(ctx, pack(r))
}

// Replace is the store's.
func (t *Table) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	return t.store.Replace(ctx, pack(r))
}

// DeleteAt is the store's Delete.
func (t *Table) DeleteAt(ctx context.Context, key string, v store.Version) error {
	return t.store.Delete(ctx, key, v)
}

// Delete removes the record under key, if there is one.
func (t *Table) Delete(ctx context.Context, key string) error {
	t.hints.set(key, 0)
	if err := t.store.Delete(ctx, key, 0); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// All yields the records as the store's Scan does, bar the damaged ones.
func (t *Table) All(ctx context.Context) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for r, err := range t.store.Scan(ctx, t.prefix) {
			if r, err = unpack(r, err); errors.Is(err, store.ErrCorrupt) {
				t.damaged(ctx, r.Key)
			} else if !yield(r, err) {
				return
			}
		}
	}
}

// Clear deletes every record of the table, and no other.
func (t *Table) Clear(ctx context.Context) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(64) // enough to fill the store's batches
	var skipped error
	for r, err := range t.store.Scan(ctx, t.prefix) {
		switch _, err = unpack(r, err); {
		case err == nil, errors.Is(err, store.ErrCorrupt):
			deletes.Go(func() error { return panics.Catch(func() error { return t.Delete(ctx, r.Key) }) })
		default: // A newer format, or the scan's last word.
			skipped = err
		}
	}
	return cmp.Or(panics.Resume(deletes.Wait()), skipped)
}
