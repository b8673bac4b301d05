package memcache

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func TestAddresses(t *testing.T) {
	for dataSource, want := range map[string][]string{
		"memcache://":           {"tcp", "localhost:11211"},
		"memcache://a.example/": {"tcp", "a.example:11211"},
		"memcached://app:pw@a.example,b.example:11212": {"tcp", "a.example:11211", "b.example:11212"},
		"memcache://[::1]:7001":                        {"tcp", "[::1]:7001"},
		"memcache:///run/m.sock":                       {"unix", "/run/m.sock"},
	} {
		d, err := dsn.Parse(dataSource)
		check(t, err, nil)
		network, addrs, err := addresses(d, false)
		if got := append([]string{network}, addrs...); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %q, %v", dataSource, got, err)
		}
	}
}

func TestRefusedBeforeDialling(t *testing.T) {
	proxy := testserver.Proxy(t, testserver.Memcached(t, options{}).Addr)
	at := proxy.Addr
	for dataSource, says := range map[string]string{
		"memcache://" + at + "/2":                                        "no databases",
		"memcache://" + at + "," + at:                                    "listed twice",
		"memcache://" + at + "?verify_peer=1":                            "use memcaches://",
		"memcaches://" + at + "?verify_pear=0":                           `"verify_peer"`,
		"memcache://" + at + "?initial_pool_size=3&max_idle_pool_size=2": "max_idle_pool_size",
		"memcache://hunter2@" + at:                                       "both a user and a password",
		"memcache://:hunter2@" + at:                                      "both a user and a password",
		"memcache://a%20b:hunter2@" + at:                                 "no space",
		"memcache://app:hunter2%0D%0Aversion@" + at:                      "line end",
		"memcaches://" + filepath.Join(t.TempDir(), "m.sock"):            "Unix socket",
	} {
		tryOpen(t, dataSource, says)
	}
	tryOpen(t, "memcache://app@"+at, "keep one", store.WithCredentials(func(context.Context) (string, string, error) { return "", "", nil }))
	if n := proxy.Accepted(); n != 0 {
		t.Fatalf("%d connections were made", n)
	}
}

func TestEveryConnectionParameterAtOnce(t *testing.T) {
	tryOpen(t, " MEMCACHED://"+testserver.Memcached(t, options{}).Addr+"/?prefix=GT:&ttl=1440&timeout=15.5&READ_TIMEOUT=60&persistent=yes"+
		"&initial_pool_size=1&max_pool_size=10&checkout_timeout=10&retry_attempts=2&retry_delay=0.5&max_idle_pool_size=50", "")
}

// The socket leads to a real server's port.
func TestUnixSocket(t *testing.T) {
	server := raw(t, testserver.Memcached(t, options{}).Addr).Conn
	dir, err := os.MkdirTemp("", "m") // t.TempDir can be too long for a socket.
	check(t, err, nil)
	t.Cleanup(func() { check(t, os.RemoveAll(dir), nil) })
	l, err := net.Listen("unix", filepath.Join(dir, "m.sock"))
	check(t, err, nil)
	defer func() { check(t, l.Close(), nil) }()
	go func() {
		if c, err := l.Accept(); err == nil {
			go func() { _, _ = io.Copy(c, server) }()
			_, _ = io.Copy(server, c)
			_ = c.Close()
		}
	}()
	s := mustOpen(t, "memcache://"+l.Addr().String())
	mustCreate(t, s, "k", "v")
	mustGet(t, s, "k", "v")
}

func TestOneNameForSeveralServers(t *testing.T) {
	t.Parallel()
	balancer := testserver.Proxy(t, testserver.Memcached(t, options{}).Addr, testserver.Memcached(t, options{}).Addr)
	checkFailure(t, errOf(store.Open(t.Context(), "memcache://"+balancer.Addr+"?timeout=60&read_timeout=60")), "list the servers")
}
