// Package detach makes contexts that outlive their parent's cancellation, but
// not a time limit, at far less cost than a timer for each.
package detach

import (
	"context"
	"sync/atomic"
	"time"
)

// Fixed marks a context that nothing but its deadline ends while it is in use, so
// that a socket's own deadline can stand in for it.
type Fixed struct{ context.Context }

// Slack is the part of a timeout, one in this many, by which it may run over so
// that calls made close together can share a timer.
const Slack = 10

// Limit makes contexts that last for its duration, and its Slack at most.
type Limit struct {
	Duration time.Duration
	current  atomic.Pointer[window]
}

type window struct {
	Fixed
	cancel context.CancelFunc // never needed: the deadline releases it
	opened time.Time
	least  time.Duration
}

func (l *Limit) window() *window {
	w := l.current.Load()
	if slack := l.Duration / Slack; w == nil || time.Since(w.opened) > slack {
		w = &window{opened: time.Now(), least: l.Duration}
		w.Context, w.cancel = context.WithDeadline(context.Background(), w.opened.Add(l.Duration).Add(slack))
		l.current.Store(w)
	}
	return w
}

// Shared returns a context with no values.
func (l *Limit) Shared() *Fixed { return &l.window().Fixed }

// Context returns a context with the values of parent.
func (l *Limit) Context(parent context.Context) context.Context { return l.In(new(Detached), parent) }

// In is Context in memory of the caller's, which must not be used for another.
func (l *Limit) In(d *Detached, parent context.Context) context.Context {
	*d = Detached{l.window(), parent}
	return d
}

// Renew returns the context for one step of work that has several. If ctx is from
// l, the step gets the whole duration. Any other ctx is returned as it is.
func (l *Limit) Renew(ctx context.Context) context.Context {
	if d, ok := ctx.(*Detached); ok && d.window != l.window() {
		return l.Context(d.values)
	}
	return ctx
}

// Cancelled returns ctx.Done(), or nil for a context from a Limit, which nobody cancels.
func Cancelled(ctx context.Context) <-chan struct{} {
	if _, ok := ctx.(*Detached); ok {
		return nil
	}
	return ctx.Done()
}

// Detached is a context from a Limit.
type Detached struct {
	*window
	values context.Context
}

// Value asks the window first, because package context finds a context's
// canceller through Value.
func (d *Detached) Value(key any) any {
	if v := d.window.Value(key); v != nil {
		return v
	}
	return d.values.Value(key)
}

// Outlasts reports whether ctx comes from a Limit of d or more. A call with a
// timeout of d then need not watch ctx.
func Outlasts(ctx context.Context, d time.Duration) bool {
	c, ok := ctx.(*Detached)
	return ok && c.least >= d
}
