package memcache

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// burst reads and writes from many callers, on a link slow enough to want many
// connections.
func burst(t *testing.T, s store.Store, proxy *testserver.TCPProxy) {
	proxy.SetDelay(5 * time.Millisecond)
	var wg sync.WaitGroup
	for i := range 40 {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * time.Millisecond / 2)
			_, err := s.Create(t.Context(), store.Record{Key: strconv.Itoa(i)})
			for n := 0; n < 3 && err == nil; n++ {
				var r store.Record
				if r, err = s.Get(t.Context(), strconv.Itoa(i)); err == nil {
					_, err = s.Replace(t.Context(), r)
				}
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestPoolSizes(t *testing.T) {
	t.Parallel()
	srv := testserver.Memcached(t, options{})
	start := func(params string) (store.Store, *testserver.TCPProxy) {
		proxy := testserver.Proxy(t, srv.Addr)
		return mustOpen(t, "memcache://"+proxy.Addr+"?prefix="+proxy.Addr+"/&"+params, unproved), proxy
	}

	s, proxy := start("initial_pool_size=7")
	if n := proxy.Open(); n != 7 {
		t.Errorf("initial_pool_size=7 made %d connections", n)
	}
	check(t, s.Close(), nil)
	testserver.Eventually(t, "Close closes them", func() bool { return proxy.Open() == 0 })

	s, proxy = start("max_pool_size=1")
	if burst(t, s, proxy); proxy.Accepted() != 1 {
		t.Errorf("max_pool_size=1 made %d connections", proxy.Accepted())
	}

	s, proxy = start("max_pool_size=20&max_idle_pool_size=1")
	if burst(t, s, proxy); proxy.Accepted() < 2 {
		t.Error("max_pool_size=20 made one connection")
	}
	testserver.Eventually(t, "one connection is left", func() bool { return proxy.Open() == 1 })
}

func TestCheckoutTimeout(t *testing.T) {
	s := mustOpen(t, with(testserver.Memcached(t, options{}).DSN(), "max_pool_size=1", "checkout_timeout=20ms"))
	c, err := poolOf(s).Get(t.Context())
	check(t, err, nil)
	checkFailure(t, errOf(s.Get(t.Context(), "k")), "checkout_timeout")
	poolOf(s).Put(c)
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound)
}

func TestPersistent(t *testing.T) {
	srv := testserver.Memcached(t, options{User: "app", Password: "pw"})
	proxy := testserver.Proxy(t, srv.Addr)
	base := "memcache://app:pw@" + proxy.Addr + "?"
	first, second := mustOpen(t, base+"persistent=1&prefix=a", unproved), mustOpen(t, base+"persistent=1&prefix=b&read_timeout=50", unproved)
	mustCreate(t, first, "k", "a")
	check(t, first.Close(), nil)
	mustCreate(t, second, "k", "b")
	if n := proxy.Accepted(); n != 1 {
		t.Fatalf("%d connections for two persistent stores", n)
	}

	// A pool that is open lets no other credentials in.
	checkFailure(t, errOf(store.Open(t.Context(), strings.Replace(base, ":pw", ":wrong", 1)+"persistent=1")), "authentication failed")
	wrong := store.WithCredentials(func(context.Context) (string, string, error) { return "app", "wrong", nil })
	checkFailure(t, errOf(store.Open(t.Context(), "memcache://"+proxy.Addr+"?persistent=1", wrong)), "authentication failed")

	named, same := mustOpen(t, base+"persistent_id=x"), mustOpen(t, base+"persistent_id=x")
	apart := []store.Store{second, named, mustOpen(t, base+"persistent_id=y"), mustOpen(t, base+"persistent=0"), mustOpen(t, base+"persistent=1&max_pool_size=2")}
	pools := map[*connections]bool{poolOf(same): true}
	for _, s := range apart {
		pools[poolOf(s)] = true
		check(t, s.Close(), nil)
	}
	if len(pools) != len(apart) {
		t.Fatalf("%d pools, want %d", len(pools), len(apart))
	}
	check(t, same.Close(), nil)
	testserver.Eventually(t, "the last Close closes the pools", func() bool { return proxy.Open() == 0 })
}
