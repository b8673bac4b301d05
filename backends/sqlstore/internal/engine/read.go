package engine

import (
	"bytes"
	"context"
	"database/sql/driver"

	"github.com/sojourn/sojourn/kit/batch"
)

type readingKey struct{}

// Reading reports whether a connection is being taken for a read, which can be sent again.
func Reading(ctx context.Context) bool { return ctx.Value(readingKey{}) != nil }

// readBatch reads the rows of all calls in one statement.
func (s *Store) readBatch(ctx context.Context, calls []batch.Call[string, row]) error {
	t, ctx := s.table, context.WithValue(ctx, readingKey{}, true)
	if len(calls) == 1 {
		return s.failure(s.pool.do(ctx, func(c *call) error {
			calls[0].Out = row{}
			return c.query(t.get, bind(t.id(calls[0].In)), func(values []driver.Value) (err error) {
				_, calls[0].Out, err = t.scan(values)
				return err
			})
		}))
	}

	first := make(map[string]int, len(calls)) // the first call for each key
	keys := make([]string, 0, len(calls))
	for i := range calls {
		if _, seen := first[calls[i].In]; !seen {
			first[calls[i].In] = i
			keys = append(keys, calls[i].In)
		}
	}
	query, args := t.selectMany(t, keys)
	err := s.pool.do(ctx, func(c *call) error {
		for i := range calls {
			calls[i].Out = row{}
		}
		return c.query(query, args, func(values []driver.Value) error {
			key, r, err := t.scan(values)
			if i, ok := first[string(key)]; ok {
				calls[i].Out = r
			}
			return err
		})
	})
	if err == nil && len(keys) < len(calls) {
		for i := range calls {
			if j := first[calls[i].In]; j != i {
				calls[i].Out = calls[j].Out
				calls[i].Out.data = bytes.Clone(calls[j].Out.data)
			}
		}
	}
	return s.failure(err)
}
