// Package gate decides whether a call to a store may start, so that every backend
// refuses for the same reasons, in the same order.
package gate

import (
	"context"
	"sync/atomic"

	"github.com/sojourn/sojourn/store"
)

// A Gate is open until it is closed. It is safe for concurrent use.
type Gate struct{ closed atomic.Bool }

// Check returns why a call cannot start: the store is closed, its context has
// ended, or its input was found to be bad.
func (g *Gate) Check(ctx context.Context, input error) error {
	if g.closed.Load() {
		return store.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return input
}

// Close refuses all later calls, and reports whether the gate was open.
func (g *Gate) Close() bool { return !g.closed.Swap(true) }

// Closed reports whether Close has been called.
func (g *Gate) Closed() bool { return g.closed.Load() }
