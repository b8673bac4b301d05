package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sojourn/sojourn/kit/batch"
)

// writeThrowaway creates, replaces and deletes a row. In a transaction, nobody else sees it.
func (t *table) writeThrowaway(c *call) error {
	key := " " + rand.Text() // No record's key has a space.
	writes := []*write{
		{kind: creating, key: key, version: 1, data: []byte{1}},
		{kind: replacing, key: key, expect: 1, version: 2, data: []byte{2}},
		{kind: deleting, key: key, expect: 2},
	}
	if err := applyEach(c, t, writes); err != nil {
		return err
	}
	if !writes[2].done {
		return errRaces
	}
	return nil
}

// proveWritable refuses an account that cannot save and end sessions. It commits nothing,
// and so waits for no replica. A server that is full, or slow just now, passes.
func (t *table) proveWritable(ctx context.Context, p *pool, timeout time.Duration) error {
	if t.embedded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rollBack := errors.New("the proof is over")
	err := p.do(ctx, func(c *call) error {
		err := c.transact(func() error {
			if err := t.writeThrowaway(c); err != nil {
				return err
			}
			return rollBack
		})
		if errors.Is(err, rollBack) && !c.spoiled {
			return nil
		}
		return err
	})
	if err == nil || ctx.Err() != nil || outOfRoom(err) {
		return nil
	}
	return fmt.Errorf("table %s cannot be written to: %w; grant this account SELECT, INSERT, UPDATE and DELETE on it", t.label, err)
}

// outOfRoom knows the words of PostgreSQL, MySQL and Oracle for a full disk or table.
func outOfRoom(err error) bool {
	for _, code := range []string{"Error 1021 ", "Error 1114 ", "ORA-0165", "ORA-01536"} {
		if strings.Contains(err.Error(), code) {
			return true
		}
	}
	return strings.HasPrefix(sqlState(err), "53")
}

// awaitReplicas returns once the synchronous replicas have all that was committed before
// it. A commit whose wait for them was cut short is visible all the same, and a statement
// that changes no row waits for nobody, so it takes a write of its own.
func (s *Store) awaitReplicas(ctx context.Context, _ []batch.Call[struct{}, struct{}]) error {
	return s.failure(s.pool.do(ctx, func(c *call) error {
		if replicated, err := c.holds(s.table.synchronous); !replicated {
			return err
		}
		return c.transact(func() error { return s.table.writeThrowaway(c) })
	}))
}

// confirmed returns the answer of a delete that changed nothing, once a failover cannot
// make that untrue.
func (s *Store) confirmed(ctx context.Context, answer error) error {
	if s.table.synchronous == "" {
		return answer
	}
	if _, err := s.confirms.Do(ctx, struct{}{}); err != nil {
		return fmt.Errorf("a failover could still undo an earlier write: %w", err)
	}
	return answer
}
