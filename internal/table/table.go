package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Schema describes one kind of record, whose zero value stands for an absent one.
type Schema[T any] struct {
	Kind   wire.Kind
	Decode func(body []byte) (_ T, ok bool)
	Encode func(dst []byte, v T, now int64) wire.Encoded
	// Advance, if set, brings v up to the time now before any edit sees it, and
	// reports whether that must be stored.
	Advance func(v *T, now int64) bool
	// Content, if set, measures the part of v that can grow without bound.
	Content func(v T) int
	// Stored, if set, is told of each write.
	Stored func(ctx context.Context, key string, before, after T)
	// Disposable says that junk is reported, and then counts as an absent record.
	Disposable bool
}

// Table is the records of one kind in a DB.
type Table[T any] struct {
	*DB
	schema Schema[T]
	queues sync.Map // by key, while it is contended: *queue[T]
}

// New returns the table of a schema's records.
func New[T any](db *DB, schema Schema[T]) *Table[T] { return &Table[T]{DB: db, schema: schema} }

// Row is a record as it was last seen. An edit that starts from the zero Row reads first.
type Row[T any] struct {
	Value   T
	version store.Version // 0 if there is no record
	size    int32         // of its stored value
	known   bool          // version can be written against
	junk    bool
}

// Stale returns r with its version forgotten, so that an edit reads first.
func (r Row[T]) Stale() Row[T] { return Row[T]{Value: r.Value} }

// Junk reports whether junk lies under the key.
func (r Row[T]) Junk() bool { return r.junk }

// Edit is one change to a record.
type Edit[T any] struct {
	// Apply may run many times, and on another goroutine while its caller waits.
	// With an error, ErrUnchanged included, its changes are dropped.
	Apply func(v *T, now int64) error
	// Confirm asks that the write survive a failover.
	Confirm bool
	// Contended sends it straight to the queue of the record's writers.
	Contended bool
	// Swap, if set, describes the change, so that the next writer can build on it.
	Swap *Swap
}

var (
	// ErrUnchanged is what an Edit's Apply returns if it has nothing to store. The
	// edit then succeeds, once a read has shown that it saw the true record.
	ErrUnchanged = errors.New("sojourn: nothing to store")
	errRaced     = fmt.Errorf("sojourn: the record kept changing under a write: %w", store.ErrConflict)
)

// IfChanged turns the result of a change that cannot fail into that of an Apply.
func IfChanged(changed bool) error {
	if changed {
		return nil
	}
	return ErrUnchanged
}

// outcome is what became of an edit, and the record as it left it.
type outcome[T any] struct {
	row Row[T]
	err error
}

// Read returns the record under key, which is the zero value if there is none.
func (t *Table[T]) Read(ctx context.Context, key string) (row Row[T], err error) {
	r, err := t.get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return Row[T]{known: true}, nil
	}
	err = t.decode(&row, r, err)
	if t.schema.Disposable && errors.Is(err, store.ErrCorrupt) {
		t.Report(ctx, err)
		return Row[T]{version: r.Version, known: true, junk: true}, nil
	}
	return row, err
}

// Decode turns what the store gave for a key, with the error err, into a Row.
func (t *Table[T]) Decode(r store.Record, err error) (row Row[T], _ error) {
	err = t.decode(&row, r, err)
	return row, err
}

func (t *Table[T]) decode(row *Row[T], r store.Record, err error) error {
	row.version, row.size, row.known = r.Version, int32(len(r.Value)), true
	body, err := t.body(r, err, t.schema.Kind)
	if err != nil {
		return err
	}
	var ok bool
	if row.Value, ok = t.schema.Decode(body); !ok {
		return recordError(r.Key, store.ErrCorrupt)
	}
	return nil
}

// Scan yields the table's records as the store has them, for Decode.
func (t *Table[T]) Scan(ctx context.Context) iter.Seq2[store.Record, error] {
	return t.scan(ctx, func(kind wire.Kind) bool { return kind == t.schema.Kind })
}

// Update stores one change, starting from base, and returns the record as the
// change left it. If Apply refuses, it returns Apply's error, and the record that
// was refused.
//
// The first try is the caller's own. After a conflict it joins this process's other
// writers of that key.
func (t *Table[T]) Update(ctx context.Context, key string, base Row[T], e Edit[T]) (Row[T], error) {
	var out [1]outcome[T]
	err := errRaced
	if !e.Contended && !t.Contended(key) {
		_, err = t.attempt(ctx, key, base, []Edit[T]{e}, out[:])
		base = Row[T]{}
	}
	switch {
	case errors.Is(err, errRaced):
		out[0] = t.enqueue(ctx, key, base, e)
	case err != nil:
		return Row[T]{}, err
	}
	if errors.Is(out[0].err, ErrUnchanged) {
		return out[0].row, nil
	}
	return out[0].row, out[0].err
}

// attempt applies edits in order and stores the result in one write. Their
// outcomes count only if it returns nil: then a write or a fresh read has shown
// that they saw the true record.
func (t *Table[T]) attempt(ctx context.Context, key string, row Row[T], edits []Edit[T], out []outcome[T]) (_ Row[T], err error) {
	fresh := !row.known
	if fresh {
		if row, err = t.Read(ctx, key); err != nil {
			return Row[T]{}, err
		}
	}
	now := clock.NowMillis()
	v := row.Value
	changed := t.schema.Advance != nil && t.schema.Advance(&v, now)
	last, confirm := -1, false
	for i, e := range edits {
		before := v
		err := e.Apply(&v, now)
		if err != nil {
			v = before
		} else {
			changed, last, confirm = true, i, confirm || e.Confirm
		}
		out[i] = outcome[T]{Row[T]{Value: v}, err}
	}
	switch {
	case changed:
		if row, err = t.write(ctx, key, row, v, now, confirm); err != nil {
			return Row[T]{}, err
		}
	case !fresh:
		return t.attempt(ctx, key, Row[T]{}, edits, out)
	}
	for i := range out {
		// An edit that went through, changed or not, must not see what later ones did.
		if i >= last || out[i].err != nil && !errors.Is(out[i].err, ErrUnchanged) {
			out[i].row = row
		}
	}
	return row, nil
}

// Insert stores a record under a key that has never been used.
func (t *Table[T]) Insert(ctx context.Context, key string, v T, now int64) (Row[T], error) {
	return t.write(ctx, key, Row[T]{known: true}, v, now, false)
}

// buffers serve one write each, since a store keeps no slice.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// write replaces old with v, or returns errRaced.
func (t *Table[T]) write(ctx context.Context, key string, old Row[T], v T, now int64, confirm bool) (_ Row[T], err error) {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	enc := t.schema.Encode(wire.Begin((*buf)[:0], t.schema.Kind), v, now)
	r := store.Record{Key: key, Version: old.version, Expires: clock.Time(enc.Expires), Due: clock.Time(enc.Due)}
	if enc.Value != nil {
		*buf = enc.Value
		if r.Value, err = t.transforms.wrap(key, enc.Value); err != nil {
			return old, err
		}
	}
	if old.junk || enc.Value == nil && old.version != 0 {
		err, r.Version = t.delete(ctx, key, old.version), 0
	}
	next := Row[T]{Value: v, size: int32(len(r.Value))}
	content := t.schema.Content
	upkeep := r.Version != 0 && (next.size > old.size || !r.Due.IsZero()) && content != nil && content(v) <= content(old.Value)
	if err == nil && enc.Value != nil {
		next.version, err = t.put(ctx, r, confirm, upkeep)
	}
	if refused(err) {
		return old, errRaced
	}
	if err != nil {
		return old, fmt.Errorf("sojourn: write record %s: %w", key, err)
	}
	// After a delete, only a read can show that the record is still absent.
	next.known = next.version != 0
	if t.schema.Stored != nil {
		t.schema.Stored(ctx, key, old.Value, v)
	}
	return next, nil
}
