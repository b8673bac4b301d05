package memory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/shared"
	"github.com/sojourn/sojourn/kit/gate"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func init() { store.Register("memory", open) }

var named shared.Registry[[2]string, *table]

// New returns an empty store.
func New() store.Store { return private("") }

func private(prefix string) *handle {
	t := newTable()
	return &handle{table: t, release: t.Close, prefix: prefix}
}

func open(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
	if d.User != "" || d.HasPassword || cfg.Credentials != nil || cfg.TLS != nil {
		return nil, errors.New("memory takes no credentials and no TLS: remove them")
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	if len(d.Hosts) == 0 && d.Path == "" {
		return private(cfg.Prefix), nil
	}
	key := [2]string{fmt.Sprint(d.Hosts, d.Path), cfg.Prefix}
	t, release, err := named.Acquire(ctx, key, func() (*table, error) { return newTable(), nil })
	if err != nil {
		return nil, err
	}
	return &handle{table: t, release: release, prefix: cfg.Prefix}, nil
}

// table is one namespace. Its records' values are never changed in place.
type table struct {
	mu           sync.RWMutex
	records      map[string]store.Record
	due, expires index
}

func newTable() *table { return &table{records: map[string]store.Record{}} }

func (t *table) Close() error { return nil }

// live returns the record under key, unless it has expired. t.mu is held.
func (t *table) live(key string) (store.Record, bool) {
	r, ok := t.records[key]
	return r, ok && !r.Expired(clock.Now())
}

// expect checks that key is at version v. t.mu is held.
func (t *table) expect(key string, v store.Version) error {
	switch r, ok := t.live(key); {
	case !ok:
		return store.ErrNotFound
	case r.Version != v:
		return store.ErrConflict
	}
	return nil
}

func (t *table) put(r store.Record) store.Version {
	r.Value, r.Version = bytes.Clone(r.Value), store.NewVersion()
	// A monotonic reading would stop while the machine sleeps, and delay the expiry.
	r.Expires, r.Due = r.Expires.Round(0), r.Due.Round(0)
	t.records[r.Key] = r
	t.due.set(r.Key, r.Due)
	t.expires.set(r.Key, r.Expires)
	return r.Version
}

func (t *table) remove(key string) {
	delete(t.records, key)
	t.due.set(key, time.Time{})
	t.expires.set(key, time.Time{})
}

type handle struct {
	*table
	release func() error
	prefix  string
	gate    gate.Gate
}

func (h *handle) Get(ctx context.Context, key string) (store.Record, error) {
	if err := h.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return store.Record{}, err
	}
	h.mu.RLock()
	r, ok := h.live(key)
	h.mu.RUnlock()
	if !ok && r.Version != 0 {
		// Left there, it would come back if the clock were set back.
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.records[key].Version == r.Version {
			h.remove(key)
		}
	}
	if !ok {
		return store.Record{}, store.ErrNotFound
	}
	r.Value = bytes.Clone(r.Value)
	return r, nil
}

func (h *handle) Create(ctx context.Context, r store.Record) (store.Version, error) {
	if err := h.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, ok := h.live(r.Key); ok {
		return 0, store.ErrExists
	}
	return h.put(r), nil
}

func (h *handle) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	if err := h.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.expect(r.Key, r.Version); err != nil {
		return 0, err
	}
	return h.put(r), nil
}

func (h *handle) Delete(ctx context.Context, key string, v store.Version) error {
	if err := h.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if v == 0 {
		v = h.records[key].Version
	}
	if err := h.expect(key, v); err != nil {
		return err
	}
	h.remove(key)
	return nil
}

func (h *handle) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return h.each(ctx, func(store.Record) bool { return true }, func() (keys []string) {
		for key := range h.records {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
		return keys
	})
}

func (h *handle) Due(ctx context.Context, now time.Time) iter.Seq2[store.Record, error] {
	return h.each(ctx, func(r store.Record) bool { return r.IsDue(now) }, func() []string { return h.due.until(now) })
}

// each lists keys under the lock and yields their records outside it, so that
// the loop's body may call the store.
func (h *handle) each(ctx context.Context, keep func(store.Record) bool, list func() []string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		if err := h.gate.Check(ctx, nil); err != nil {
			yield(store.Record{}, err)
			return
		}
		h.mu.RLock()
		keys := list()
		h.mu.RUnlock()
		for _, key := range keys {
			r, err := h.Get(ctx, key)
			if errors.Is(err, store.ErrNotFound) || err == nil && !keep(r) {
				continue
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func (h *handle) Purge(ctx context.Context) (int, error) {
	if err := h.gate.Check(ctx, nil); err != nil {
		return 0, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	keys := h.expires.until(clock.Now())
	for _, key := range keys {
		h.remove(key)
	}
	return len(keys), nil
}

// Timeout is nominal: no call waits for anything but a lock.
func (h *handle) Timeout() time.Duration { return time.Second }

// KeepsRecords reports that nothing is evicted.
func (h *handle) KeepsRecords() bool { return true }

func (h *handle) Close() error {
	h.gate.Close()
	return h.release()
}
