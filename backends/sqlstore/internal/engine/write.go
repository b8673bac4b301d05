package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/kit/batch"
)

type kind int

const (
	creating kind = iota
	replacing
	deleting
	kinds
)

// write is a conditional change to one row.
type write struct {
	kind kind
	key  string

	// A row is replaced or deleted only if it is at version expect, which for a
	// delete may be 0 for any, and has not expired by aliveAt.
	expect, aliveAt int64

	version, expires, due int64
	data                  []byte

	done bool // the condition held
	err  error
}

// whenever is an aliveAt that every row meets.
const whenever = -math.MaxInt64

// eviction deletes an expired row, unless it has been written since.
func eviction(key string, r row) write {
	return write{kind: deleting, key: key, expect: r.version, aliveAt: whenever}
}

// versions returns the range of versions that a delete accepts.
func (w *write) versions() (low, high int64) {
	if w.expect == 0 {
		return math.MinInt64, math.MaxInt64
	}
	return w.expect, w.expect
}

func (s *Store) writeBatch(ctx context.Context, calls []batch.Call[write, bool]) error {
	writes := make([]*write, len(calls))
	for i := range calls {
		writes[i] = &calls[i].In
	}
	if err := s.apply(ctx, writes); err != nil {
		return s.failure(err)
	}
	for i := range calls {
		calls[i].Out, calls[i].Err = calls[i].In.done, s.failure(calls[i].In.err)
	}
	return nil
}

// apply commits writes to distinct keys, together if it can. It sets done or err
// in each, or returns an error that is every one's.
func (s *Store) apply(ctx context.Context, writes []*write) error {
	t := s.table
	// Everyone locks rows in one order, so that no two wait for each other.
	slices.SortFunc(writes, func(a, b *write) int { return strings.Compare(a.key, b.key) })
	err := s.pool.do(ctx, func(c *call) error {
		for _, w := range writes {
			w.done = false
		}
		switch {
		case len(writes) == 1:
			c.committing = true
			return applyEach(c, t, writes)
		case t.applyMany != nil:
			return t.applyMany(c, t, writes)
		}
		return c.transact(func() error { return applyEach(c, t, writes) })
	})
	if len(writes) == 1 || !errors.As(err, new(rolledBack)) {
		return err
	}
	// Halving finds the write that was refused in a few statements.
	for half := range slices.Chunk(writes, (len(writes)+1)/2) {
		if err := s.apply(ctx, half); err != nil {
			for _, w := range half {
				w.done, w.err = false, err
			}
		}
	}
	return nil
}

// applyEach sends one statement for each write.
func applyEach(c *call, t *table, writes []*write) error {
	for _, w := range writes {
		n, err := c.exec(t.statement(w))
		if err != nil && (w.kind != creating || t.classify(err) != duplicate) {
			return err
		}
		w.done = n > 0
	}
	return nil
}

func (t *table) statement(w *write) (string, []driver.NamedValue) {
	id := t.id(w.key)
	if w.kind == deleting {
		low, high := w.versions()
		return t.remove, bind(id, low, high, w.aliveAt)
	}
	var data driver.Value = w.data
	if t.blob != nil {
		data = t.blob(w.data)
	}
	if w.kind == creating {
		return t.create, bind(id, t.namespace, w.version, orNull(w.expires), orNull(w.due), data)
	}
	return t.replace, bind(w.version, orNull(w.expires), orNull(w.due), data, id, w.expect, w.aliveAt)
}

func orNull(ms int64) driver.Value {
	if ms == 0 {
		return nil
	}
	return ms
}
