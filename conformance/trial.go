package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/store"
)

// trial is one check of one rule. Like a testing.T's Fatal, a failure ends the
// goroutine that meets it.
type trial struct {
	*suite
	ctx  context.Context // for calls of the store; an interrupt ends it only after the grace
	stop context.Context // ends at an interrupt or at the first failure, which is its cause
	end  context.CancelCauseFunc
	s    *handle // on an empty namespace

	mu      sync.Mutex
	opened  []*handle
	written map[string]map[string]bool // keys, by prefix
}

// handle is a store that the suite has opened.
type handle struct {
	store.Store
	prefix   string
	expiring *atomic.Bool // the namespace may hold expired records, which only Purge removes
}

func (s *suite) newTrial(interrupt context.Context) *trial {
	c := &trial{suite: s, ctx: interrupt, written: map[string]map[string]bool{}}
	c.stop, c.end = context.WithCancelCause(context.Background())
	return c
}

// watch runs f, and returns its failure, its panic, or that it hung.
func (c *trial) watch(f func()) error {
	interrupt := c.ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(interrupt))
	defer cancel()
	c.ctx = ctx
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.guard(f)
	}()
	select {
	case <-done:
		return context.Cause(c.stop)
	case <-time.After(c.Timeout):
		c.end(fmt.Errorf("hung: no end after %v", c.Timeout))
		cancel()
	case <-interrupt.Done():
		c.end(errInterrupted)
	}
	select {
	case <-done:
	case <-time.After(min(grace, c.Timeout)):
	}
	return context.Cause(c.stop)
}

func (c *trial) guard(f func()) {
	defer func() {
		if p := recover(); p != nil {
			c.end(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	f()
}

func (c *trial) failf(format string, args ...any) {
	c.end(fmt.Errorf(format, args...))
	runtime.Goexit()
}

// proceed ends the goroutine if the trial is over.
func (c *trial) proceed() {
	if c.stop.Err() != nil {
		runtime.Goexit()
	}
}

// together runs n calls of f at once, and waits for them all.
func (c *trial) together(n int, f func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			c.guard(func() { f(i) })
		})
	}
	close(start)
	wg.Wait()
	c.proceed()
}

// forEach makes n calls of f, enough at a time to fill a store's batches.
func (c *trial) forEach(n int, f func(i int)) {
	var next atomic.Int64
	c.together(min(n, 48), func(int) {
		for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
			c.proceed()
			f(i - 1)
		}
	})
}

// sleepUntil returns once the wall clock has reached t.
func (c *trial) sleepUntil(t time.Time) {
	for now().Before(t) {
		select {
		case <-time.After(t.Sub(now())):
		case <-c.stop.Done():
			runtime.Goexit()
		}
	}
}

// now reads the wall clock alone, as a store that keeps times must.
func now() time.Time { return time.Now().Round(0) }

// home gives the trial its first namespace: h's, or a new one if h is nil.
func (c *trial) home(h *handle) {
	if len(c.Prefix) > maxPrefixSize {
		c.failf("the prefix is %d bytes long, and the suite needs one of at most %d to put its own after", len(c.Prefix), maxPrefixSize)
	}
	if h == nil {
		c.s = c.open(c.newPrefix())
		return
	}
	c.s = c.adopt(h)
}

// open returns a handle that is closed when the trial ends. The context that it
// is opened with ends at once.
func (c *trial) open(prefix string) *handle {
	c.proceed()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	s, err := c.Open(ctx, prefix)
	c.ok(fmt.Sprintf("Open with the prefix %q", prefix), err)
	return c.adopt(&handle{Store: s, prefix: prefix, expiring: new(atomic.Bool)})
}

// twin returns another handle on the data of c.s.
func (c *trial) twin() *handle {
	h := c.open(c.s.prefix)
	h.expiring = c.s.expiring
	return h
}

func (c *trial) adopt(h *handle) *handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened = append(c.opened, h)
	return h
}

// handles returns all that the trial holds, and the first of them.
func (c *trial) handles() (all []*handle, home *handle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.opened) == 0 {
		return nil, nil
	}
	return slices.Clone(c.opened), c.opened[0]
}

// willWrite notes r for the clean-up.
func (c *trial) willWrite(h *handle, r store.Record) {
	c.proceed()
	if store.CheckKey(r.Key) != nil {
		return
	}
	if r.Expired(now().Add(usualLife / 2)) {
		h.expiring.Store(true)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written[h.prefix] == nil {
		c.written[h.prefix] = map[string]bool{}
	}
	c.written[h.prefix][r.Key] = true
}

// forget spares the clean-up some keys that a rule has removed.
func (c *trial) forget(h *handle, keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		delete(c.written[h.prefix], key)
	}
}

func (c *trial) writtenKeys() map[string][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	byPrefix := map[string][]string{}
	for prefix, keys := range c.written {
		byPrefix[prefix] = slices.Collect(maps.Keys(keys))
	}
	return byPrefix
}

func (c *trial) ok(call string, err error) {
	if err != nil {
		c.failf("%s: %w", call, err)
	}
}

func (c *trial) is(call string, err, want error) {
	switch {
	case errors.Is(err, want):
	case err == nil:
		c.failf("%s succeeded; want the error %q", call, want)
	default:
		c.failf("%s: %w; want the error %q", call, err, want)
	}
}
