package conformance

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sojourn/sojourn/store"
)

// usualLife is how long a record lives unless its expiry is the subject, so that
// even a run that is killed leaves little behind.
const usualLife = 6 * time.Hour

func record(key, value string) store.Record {
	return store.Record{Key: key, Value: []byte(value), Expires: now().Add(usualLife)}
}

// dueRecord returns a record that is already due.
func dueRecord(key, value string) store.Record {
	r := record(key, value)
	r.Due = now().Add(-time.Minute)
	return r
}

func at(v store.Version, r store.Record) store.Record {
	r.Version = v
	return r
}

// tryCreate and tryReplace are how every rule writes, so that the clean-up
// knows each key.
func (c *trial) tryCreate(ctx context.Context, h *handle, r store.Record) (store.Version, error) {
	c.willWrite(h, r)
	return h.Create(ctx, r)
}

func (c *trial) tryReplace(ctx context.Context, h *handle, r store.Record) (store.Version, error) {
	c.willWrite(h, r)
	return h.Replace(ctx, r)
}

func errOf[T any](_ T, err error) error { return err }

func call(method, key string) string { return fmt.Sprintf("%s(%q)", method, key) }

// wrote fails the trial if a write did, and names all its input.
func (c *trial) wrote(method string, h *handle, r store.Record, err error) {
	if err != nil {
		c.failf("%s under the prefix %q, with the value %.40q (%d bytes), the expiry %v and the due time %v: %w",
			call(method, r.Key), h.prefix, r.Value, len(r.Value), r.Expires, r.Due, err)
	}
}

// under names a call with its namespace.
func under(h *handle, call string) string {
	return fmt.Sprintf("%s under the prefix %q", call, h.prefix)
}

// put creates r, for a rule that has no use for its version.
func (c *trial) put(h *handle, r store.Record) {
	c.wrote("Create", h, r, errOf(c.tryCreate(c.ctx, h, r)))
}

// create returns r at its new version.
func (c *trial) create(h *handle, r store.Record) store.Record {
	v, err := c.tryCreate(c.ctx, h, r)
	c.wrote("Create", h, r, err)
	return c.versioned(h, r, v)
}

// replace returns r at its new version.
func (c *trial) replace(h *handle, r store.Record) store.Record {
	v, err := c.tryReplace(c.ctx, h, r)
	c.wrote("Replace", h, r, err)
	return c.versioned(h, r, v)
}

func (c *trial) versioned(h *handle, r store.Record, v store.Version) store.Record {
	if v == 0 {
		v = c.get(h, r.Key).Version
	}
	return at(v, r)
}

// fill creates n records, and returns them by key, without versions.
func (c *trial) fill(h *handle, n int, nth func(i int) store.Record) map[string]store.Record {
	records := make([]store.Record, n)
	for i := range records {
		records[i] = nth(i)
	}
	c.forEach(n, func(i int) { c.put(h, records[i]) })
	return byKey(records...)
}

func byKey(records ...store.Record) map[string]store.Record {
	m := make(map[string]store.Record, len(records))
	for _, r := range records {
		m[r.Key] = r
	}
	return m
}

func (c *trial) get(h *handle, key string) store.Record {
	r, err := h.Get(c.ctx, key)
	c.ok(under(h, call("Get", key)), err)
	return r
}

func (c *trial) remove(h *handle, key string, v store.Version) {
	c.ok(under(h, call("Delete", key)), h.Delete(c.ctx, key, v))
}

func (c *trial) purge(h *handle) int {
	n, err := h.Purge(c.ctx)
	c.ok("Purge", err)
	return n
}

// holds checks that Get returns want.
func (c *trial) holds(h *handle, want store.Record) {
	c.same(under(h, call("Get", want.Key)), c.get(h, want.Key), want)
}

func (c *trial) lacks(h *handle, key string) {
	c.is(under(h, call("Get", key)), errOf(h.Get(c.ctx, key)), store.ErrNotFound)
}

// same compares a record that was read with one that was written. If want has
// no version, any will do but 0.
func (c *trial) same(source string, got, want store.Record) {
	switch {
	case got.Key != want.Key:
		c.failf("%s gave the key %q; want %q", source, got.Key, want.Key)
	case !bytes.Equal(got.Value, want.Value):
		c.failf("%s gave %q the value %.40q (%d bytes); want %.40q (%d bytes)", source, got.Key, got.Value, len(got.Value), want.Value, len(want.Value))
	case got.Version == 0:
		c.failf("%s gave %q the version 0", source, got.Key)
	case want.Version != 0 && got.Version != want.Version:
		c.failf("%s gave %q the version %d; want %d", source, got.Key, got.Version, want.Version)
	case !sameTime(got.Expires, want.Expires):
		c.failf("%s gave %q the expiry %v; want %v", source, got.Key, got.Expires.UTC(), want.Expires.UTC())
	case !sameTime(got.Due, want.Due):
		c.failf("%s gave %q the due time %v; want %v", source, got.Key, got.Due.UTC(), want.Due.UTC())
	}
}

// sameTime allows for rounding down to the millisecond.
func sameTime(got, want time.Time) bool {
	return !got.After(want) && !got.Before(want.Truncate(time.Millisecond))
}

// listing is a call of Scan or Due.
type listing struct {
	name string
	seq  iter.Seq2[store.Record, error]
}

func scan(ctx context.Context, h *handle, prefix string) listing {
	return listing{under(h, call("Scan", prefix)), h.Scan(ctx, prefix)}
}

func due(ctx context.Context, h *handle, t time.Time) listing {
	return listing{under(h, fmt.Sprintf("Due(%v)", t.UTC())), h.Due(ctx, t)}
}

// listers start a Scan of everything and a Due of the present, which agree when
// every record is due.
var listers = []func(context.Context, *handle) listing{scanAll, dueNow}

func scanAll(ctx context.Context, h *handle) listing { return scan(ctx, h, "") }
func dueNow(ctx context.Context, h *handle) listing  { return due(ctx, h, now()) }

// collect returns what l yields. A record may come more than once.
func (c *trial) collect(l listing) map[string]store.Record {
	got := map[string]store.Record{}
	for r, err := range l.seq {
		c.ok(l.name, err)
		got[r.Key] = r
	}
	return got
}

// lists checks that l yields the records in want and no other.
func (c *trial) lists(l listing, want map[string]store.Record) {
	c.sameSet(l.name, c.collect(l), want)
}

func (c *trial) sameSet(source string, got, want map[string]store.Record) {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if _, ok := got[key]; !ok {
			c.failf("%s missed %q, and yielded %d of %d records", source, key, len(got), len(want))
		}
		c.same(source, got[key], want[key])
	}
	for key := range got {
		if _, ok := want[key]; !ok {
			c.failf("%s yielded %q, which it must not", source, key)
		}
	}
}

// allRefuse checks that every method, called on the record r or beside it, fails
// with want, which a listing yields once and alone.
func (c *trial) allRefuse(ctx context.Context, h *handle, r store.Record, want error) {
	c.is("Get", errOf(h.Get(ctx, r.Key)), want)
	c.is("Create", errOf(c.tryCreate(ctx, h, record("refused", "refused"))), want)
	c.is("Replace", errOf(c.tryReplace(ctx, h, at(r.Version, record(r.Key, "refused")))), want)
	c.is("Delete", h.Delete(ctx, r.Key, r.Version), want)
	c.is("Delete at any version", h.Delete(ctx, r.Key, 0), want)
	c.is("Purge", errOf(h.Purge(ctx)), want)
	for _, list := range listers {
		l, n := list(ctx, h), 0
		for _, err := range l.seq {
			c.is(l.name, err, want)
			if n++; n > 1 {
				c.failf("%s went on after an error", l.name)
			}
		}
		if n == 0 {
			c.failf("%s yielded nothing; want the error %q", l.name, want)
		}
	}
}
