package memcache

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// tryOpen wants Open to work if says is empty, and otherwise to fail saying it.
func tryOpen(t *testing.T, dataSource, says string, opts ...store.Option) {
	t.Helper()
	s, err := store.Open(t.Context(), with(dataSource), opts...)
	if says == "" {
		check(t, err, nil)
		check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound)
		err = s.Close()
		check(t, err, nil)
	} else {
		checkFailure(t, err, says)
	}
	if shown := fmt.Sprintf("%v %+v %#v", err, s, s); strings.Contains(shown, "hunter") {
		t.Fatalf("a password is shown: %s", shown)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs, stranger := testserver.NewCerts(t), testserver.NewCerts(t)
	named := testserver.Memcached(t, options{Certs: certs}).Addr
	misnamed := testserver.Memcached(t, options{Certs: certs.Issue(t, "cache.example")}).Addr
	mutual := testserver.Memcached(t, options{Certs: certs, ClientCerts: true}).Addr
	plain := testserver.Memcached(t, options{}).Addr
	_, port, _ := net.SplitHostPort(named)
	ca := "?ca_file=" + certs.CAFile
	for _, c := range [][2]string{
		{"memcaches://" + named + ca, ""},
		{"memcacheds://localhost:" + port + ca, ""},
		{"memcaches://" + named, "set ca_file"},
		{"memcaches://" + named + "?ca_file=" + stranger.CAFile, "set ca_file"},
		{"memcaches://" + named + "?verify_peer=0", ""},
		{"memcaches://" + named + "?verify_peer_name=0", "set ca_file"},
		{"memcaches://" + misnamed + ca, "set server_name"},
		{"memcaches://" + misnamed + "?verify_peer=0", "set server_name"},
		{"memcaches://" + misnamed + ca + "&server_name=cache.example", ""},
		{"memcaches://" + misnamed + ca + "&verify_peer_name=0", ""},
		{"memcaches://" + misnamed + "?verify_peer=0&verify_peer_name=0", ""},
		{"memcaches://" + mutual + ca, "set cert_file"},
		{"memcaches://" + mutual + ca + "&cert_file=" + stranger.ClientCertFile + "&key_file=" + stranger.ClientKeyFile, "set cert_file"},
		{"memcaches://" + mutual + ca + "&cert_file=" + certs.ClientCertFile + "&key_file=" + certs.ClientKeyFile, ""},
		{"memcache://" + named, "memcaches://"},
		{"memcaches://" + plain + ca + "&timeout=1", "plaintext scheme"},
	} {
		tryOpen(t, c[0], c[1])
	}
	tryOpen(t, "memcaches://"+mutual, "", store.WithTLSConfig(certs.ClientConfig()))
	tryOpen(t, "memcache://"+plain, "plaintext", store.WithTLSConfig(certs.ClientConfig()))

	// A pool that is open lets no stricter store skip its checks.
	mustOpen(t, "memcaches://"+named+"?persistent=1&verify_peer=0")
	tryOpen(t, "memcaches://"+named+"?persistent=1", "set ca_file")
}

func TestAuthentication(t *testing.T) {
	guarded := testserver.Memcached(t, options{User: "app", Password: "hunter2@+"}).Addr
	tryOpen(t, "memcached://app:hunter2%40+@"+guarded, "")
	tryOpen(t, "memcached://app:hunter3@"+guarded, "authentication failed")
	tryOpen(t, "memcached://other:hunter2%40+@"+guarded, "authentication failed")
	tryOpen(t, "memcached://"+guarded, "wants a user and password")

	unguarded := testserver.Memcached(t, options{}).Addr
	tryOpen(t, "memcached://app:hunter2@"+unguarded, "would be ignored")
	if n := stat(t, raw(t, unguarded), "cmd_set"); n != 0 {
		t.Fatal("the credentials were stored as an item")
	}
}

func TestCredentialsAreAskedForEachConnection(t *testing.T) {
	proxy := testserver.Proxy(t, testserver.Memcached(t, options{User: "app", Password: "pw"}).Addr)
	var asked atomic.Int32
	var revoked atomic.Bool
	errRevoked := errors.New("revoked")
	s := mustOpen(t, "memcache://"+proxy.Addr+"?initial_pool_size=3", unproved, store.WithCredentials(func(context.Context) (string, string, error) {
		if asked.Add(1); revoked.Load() {
			return "", "", errRevoked
		}
		return "app", "pw", nil
	}))
	proxy.CutAll()
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound)
	if n := asked.Load(); n != 4 {
		t.Fatalf("asked %d times for 4 connections", n)
	}
	revoked.Store(true)
	proxy.CutAll()
	check(t, errOf(s.Get(t.Context(), "k")), errRevoked)
}

func TestServersThatCannotKeepTheContract(t *testing.T) {
	noCAS := testserver.Memcached(t, options{Args: []string{"-C"}})
	tryOpen(t, noCAS.DSN(), "without -C")
	c := raw(t, noCAS.Addr) // As if it hid its settings.
	rawSet(t, c, "k", "v")
	check(t, c.gets("", 1, func(int) string { return "k" }, nil), errNoCAS)

	// SASL implies the binary protocol, and needs a library that may be missing.
	tryOpen(t, testserver.Memcached(t, options{Args: []string{"-B", "binary"}}).DSN(), "SASL")
}
