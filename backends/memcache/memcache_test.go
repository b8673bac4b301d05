package memcache

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	srv := testserver.Memcached(t, options{})
	other := gomemcache.New(srv.Addr)
	other.Timeout = time.Minute
	h := conformance.DSN(with(srv.DSN()))
	h.Plant = func(_ context.Context, prefix, key string, kind error) (func() error, error) {
		it := &gomemcache.Item{Key: wirePrefix(prefix) + key, Value: []byte("junk")}
		if errors.Is(kind, store.ErrFormat) {
			it.Value = []byte{envelope.Magic, (envelope.Format + 1) << 1}
		}
		return func() error {
			if err := other.Delete(it.Key); !errors.Is(err, gomemcache.ErrCacheMiss) {
				return err
			}
			return nil
		}, other.Set(it)
	}
	conformance.Run(t, h)
}

func TestConformanceShardedWithTLSAndAuth(t *testing.T) {
	t.Parallel()
	opts := options{Certs: testserver.NewCerts(t), ClientCerts: true, User: "app", Password: "p@w+x="}
	conformance.Run(t, conformance.DSN(with(testserver.Memcached(t, opts).DSN(testserver.Memcached(t, opts)), "timeout=60")))
}

func TestOwnClient(t *testing.T) {
	t.Parallel()
	a, b := testserver.Memcached(t, options{}), testserver.Memcached(t, options{})
	var servers gomemcache.ServerList
	check(t, servers.SetServers(a.Addr, b.Addr, b.Addr), nil)
	client := gomemcache.NewFromSelector(&servers)
	client.Timeout = time.Minute
	var dials atomic.Int32
	client.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials.Add(1)
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		return struct{ net.Conn }{c}, err // Not a socket, so a write must ping first.
	}
	s, err := New(client, &servers, "own:")
	check(t, err, nil)
	for round := range 2 {
		for i := range 20 {
			mustCreate(t, s, strconv.Itoa(i), "v")
		}
		if round == 0 {
			a.Restart()
			b.Restart()
		}
	}
	if found := scanned(t.Context(), s); len(found) != 20 || dials.Load() == 0 {
		t.Fatalf("%d records over %d dials", len(found), dials.Load())
	}
	check(t, servers.SetServers(testserver.Memcached(t, options{}).Addr), nil)
	checkFailure(t, errOf(s.Get(t.Context(), "k")), "make a new store")
	check(t, servers.SetServers(a.Addr, b.Addr, b.Addr), nil)
	check(t, s.Close(), nil)
	for i := range 20 { // The client works, and agrees on where keys are.
		check(t, errOf(client.Get("own:"+strconv.Itoa(i))), nil)
	}

	checkFailure(t, errOf(New(nil, &servers, "p")), "nil")
	checkFailure(t, errOf(New(client, &servers, "")), "prefix")
	check(t, errOf(New(client, new(gomemcache.ServerList), "p")), gomemcache.ErrNoServers)
}

func TestReplaceAfterGetDoesNotReadAgain(t *testing.T) {
	srv := testserver.Memcached(t, options{})
	s, c := mustOpen(t, srv.DSN(), unproved), raw(t, srv.Addr)
	mustCreate(t, s, "k", "v")
	check(t, errOf(s.Replace(t.Context(), mustGet(t, s, "k", "v"))), nil)
	check(t, s.Delete(t.Context(), "k", mustGet(t, s, "k", "v").Version), nil)
	if gets := stat(t, c, "cmd_get"); gets != 2 {
		t.Fatalf("%d reads, want 2", gets)
	}
}

func TestWaitingCallsGoOutTogether(t *testing.T) {
	t.Parallel()
	const callers = 200
	proxy := testserver.Proxy(t, testserver.Memcached(t, options{}).Addr)
	var flushes atomic.Int32
	var servers gomemcache.ServerList
	check(t, servers.SetServers(proxy.Addr), nil)
	s, err := New(&gomemcache.Client{Timeout: time.Minute, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, addr)
		return countingConn{c, &flushes}, err
	}}, &servers, "p:")
	check(t, err, nil)
	proxy.SetDelay(20 * time.Millisecond)
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			key := strconv.Itoa(i)
			_, err1 := s.Create(t.Context(), store.Record{Key: key, Value: []byte(key)})
			if r, err2 := s.Get(t.Context(), key); err1 != nil || err2 != nil || string(r.Value) != key {
				t.Errorf("%s: %q, %v, %v", key, r.Value, err1, err2)
			}
		})
	}
	wg.Wait()
	check(t, s.Close(), nil)
	if n := flushes.Load(); n > callers/2 {
		t.Fatalf("%d round trips for %d calls", n, 2*callers)
	}
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// The server would keep these items, as it does for a second or two after any
// record expires.
func TestExpiredRecordIsRemovedWhenFound(t *testing.T) {
	srv, ctx := testserver.Memcached(t, options{}), t.Context()
	s, c := mustOpen(t, srv.DSN()), raw(t, srv.Addr)
	expired := store.Record{Key: "k", Version: 7, Expires: time.Now().Add(-time.Second)}
	for name, call := range map[string]func() error{
		"Get":     func() error { return errOf(s.Get(ctx, "k")) },
		"Replace": func() error { return errOf(s.Replace(ctx, store.Record{Key: "k", Version: 7})) },
		"Delete":  func() error { return s.Delete(ctx, "k", 0) },
	} {
		rawSet(t, c, "session:k", string(envelope.Append(nil, expired)))
		check(t, call(), store.ErrNotFound)
		if rawGet(t, c, "session:k").cas != 0 {
			t.Errorf("%s left the item", name)
		}
	}
	rawSet(t, c, "session:k", string(envelope.Append(nil, expired)))
	mustCreate(t, s, "k", "new")
	mustGet(t, s, "k", "new")
}

func TestOversizedJunk(t *testing.T) {
	srv := testserver.Memcached(t, options{})
	s := mustOpen(t, srv.DSN())
	rawSet(t, raw(t, srv.Addr), "session:k", strings.Repeat("x", maxItemSize+1000))
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrCorrupt)
	check(t, s.Delete(t.Context(), "k", 0), nil)
}

func TestInspect(t *testing.T) {
	a, b := testserver.Memcached(t, options{Args: []string{"-M"}}), testserver.Memcached(t, options{Args: []string{"-X"}})
	r, err := inspect.Of(t.Context(), mustOpen(t, a.DSN(b)))
	check(t, err, nil)
	if r.Topology != "sharded" || r.TLS != inspect.Plaintext || len(r.Nodes) != 2 || r.Nodes[0].Version == "" || r.Nodes[0].Skew.Abs() > time.Minute {
		t.Fatalf("report: %+v", r)
	}
	risks := strings.Join(r.Risks, "\n")
	if strings.Contains(risks, a.Addr+" ") || !strings.Contains(risks, b.Addr+" evicts") || !strings.Contains(risks, b.Addr+" does not list") {
		t.Fatalf("risks:\n%s", risks)
	}
}
