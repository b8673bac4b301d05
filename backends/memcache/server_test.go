package memcache

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/socket"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// calls has one of each kind of round trip.
func calls(s store.Store) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { return errOf(s.Get(ctx, "k")) },
		func(ctx context.Context) error { return errOf(s.Create(ctx, store.Record{Key: "new"})) },
		func(ctx context.Context) error { return errOf(s.Replace(ctx, store.Record{Key: "k", Version: 1})) },
		func(ctx context.Context) error { return s.Delete(ctx, "new", 0) },
		func(ctx context.Context) error { return scanned(ctx, s)[""] },
	}
}

func TestNoCallFailsAfterARestart(t *testing.T) {
	t.Parallel()
	for _, opts := range []options{{}, {TLS: true, User: "app", Password: "pw"}} {
		srv := testserver.Memcached(t, opts)
		wants := []error{store.ErrNotFound, nil, store.ErrNotFound, nil, nil}
		stores := make([]store.Store, len(wants))
		for i := range stores {
			stores[i] = mustOpen(t, with(srv.DSN(), "initial_pool_size=4", "retry_attempts=0"))
		}
		srv.Kill()
		srv.Restart()
		for i, want := range wants {
			check(t, calls(stores[i])[i](t.Context()), want)
		}
	}
}

// A machine that reboots sends nothing until it is spoken to.
func TestWriteProvesAConnectionThatHasIdled(t *testing.T) {
	t.Parallel()
	proxy := testserver.Proxy(t, testserver.Memcached(t, options{}).Addr)
	s := mustOpen(t, "memcache://"+proxy.Addr)
	time.Sleep(socket.TrustIdle)
	proxy.DropNextReply()
	mustCreate(t, s, "k", "v")
}

func TestFrozenServer(t *testing.T) {
	t.Parallel()
	srv := testserver.Memcached(t, options{})
	patient := mustOpen(t, srv.DSN())
	hasty := mustOpen(t, with(srv.DSN(), "read_timeout=100ms"))
	mustCreate(t, patient, "k", "v")
	srv.Freeze()

	var wg sync.WaitGroup
	expect := func(want error, call func() error) {
		wg.Go(func() {
			if err := call(); !errors.Is(err, want) {
				t.Errorf("error is %v, want %v", err, want)
			}
		})
	}
	ctx, cancel := context.WithCancel(t.Context())
	for range 50 {
		for _, call := range calls(hasty) {
			expect(context.DeadlineExceeded, func() error { return call(context.Background()) })
		}
		for _, call := range calls(patient) {
			expect(context.Canceled, func() error { return call(ctx) })
		}
	}
	start := time.Now()
	time.AfterFunc(50*time.Millisecond, cancel)
	wg.Wait()
	if took := time.Since(start); took > 4*time.Second {
		t.Errorf("the calls queued for %v, each with a timeout of its own", took)
	}
	checkFailure(t, errOf(store.Open(t.Context(), srv.DSN()+"?timeout=50ms")), "50ms (timeout)")

	srv.Thaw()
	mustGet(t, patient, "k", "v")
	testserver.Eventually(t, "the store recovers", func() bool { return errOf(hasty.Get(t.Context(), "k")) == nil })
}

func TestOneServerDownFailsItsKeysAlone(t *testing.T) {
	a, b := testserver.Memcached(t, options{}), testserver.Memcached(t, options{})
	s := mustOpen(t, with(a.DSN(b), "retry_attempts=0"))
	for i := range 40 {
		mustCreate(t, s, strconv.Itoa(i), "v")
	}
	b.Kill()
	pick := rendezvous([]string{a.Addr, b.Addr})
	for i := range 40 {
		key := strconv.Itoa(i)
		if home, _ := pick(key); home == 0 {
			mustGet(t, s, key, "v")
		} else {
			checkFailure(t, errOf(s.Get(t.Context(), key)), b.Addr)
		}
	}
	checkFailure(t, scanned(t.Context(), s)[""], b.Addr)
	checkFailure(t, errOf(store.Open(t.Context(), a.DSN(b))), b.Addr)
}

func TestRetryParameters(t *testing.T) {
	t.Parallel()
	srv := testserver.Memcached(t, options{})
	proxy := testserver.Proxy(t, srv.Addr)
	s := mustOpen(t, "memcache://"+proxy.Addr+"?retry_attempts=3&retry_delay=50ms")
	patient := mustOpen(t, with(srv.DSN(), "retry_attempts=5000", "retry_delay=10ms"))
	srv.Kill()
	testserver.Eventually(t, "the proxy hangs up", func() bool { return proxy.Open() == 0 })

	before, start := proxy.Accepted(), time.Now()
	checkFailure(t, errOf(s.Get(t.Context(), "k")))
	if dials, took := proxy.Accepted()-before, time.Since(start); dials != 4 || took < 150*time.Millisecond {
		t.Fatalf("%d dials in %v, want 4 with 3 pauses", dials, took)
	}

	// A write that has not left is safe to try again.
	done := make(chan error, 1)
	go func() { done <- errOf(patient.Create(t.Context(), store.Record{Key: "k"})) }()
	time.Sleep(30 * time.Millisecond)
	srv.Restart()
	check(t, <-done, nil)
}
