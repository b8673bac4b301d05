package memcache

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

type options = testserver.MemcachedOptions

// with adds parameters to a DSN, and a timeout that a busy machine keeps.
func with(dataSource string, params ...string) string {
	if !strings.Contains(strings.ToLower(dataSource+strings.Join(params, "")), "read_timeout") {
		params = append(params, "read_timeout=60")
	}
	if len(params) == 0 {
		return dataSource
	}
	sep := "?"
	if strings.Contains(dataSource, "?") {
		sep = "&"
	}
	return dataSource + sep + strings.Join(params, "&")
}

// unproved keeps the connections and writes with which Open proves a server out of a count.
var unproved = store.MustExist()

func mustOpen(t testing.TB, dataSource string, opts ...store.Option) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), with(dataSource), opts...)
	check(t, err, nil)
	t.Cleanup(func() { check(t, s.Close(), nil) })
	return s
}

func check(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error is %v, want %v", err, want)
	}
}

// checkFailure wants an error that says these things, and that the session
// layer cannot take for an answer.
func checkFailure(t testing.TB, err error, says ...string) {
	t.Helper()
	if err == nil || store.Unreadable(err) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrExists) {
		t.Fatalf("error is %v, want a failure", err)
	}
	for _, text := range says {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error %q does not say %q", err, text)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func mustCreate(t testing.TB, s store.Store, key, value string) store.Record {
	t.Helper()
	r := store.Record{Key: key, Value: []byte(value)}
	var err error
	r.Version, err = s.Create(t.Context(), r)
	check(t, err, nil)
	return r
}

func mustGet(t testing.TB, s store.Store, key, value string) store.Record {
	t.Helper()
	r, err := s.Get(t.Context(), key)
	check(t, err, nil)
	if string(r.Value) != value {
		t.Fatalf("%s holds %.50q, want %.50q", key, r.Value, value)
	}
	return r
}

// scanned returns the error that Scan yields with each key.
func scanned(ctx context.Context, s store.Store) map[string]error {
	found := map[string]error{}
	for r, err := range s.Scan(ctx, "") {
		found[r.Key] = err
	}
	return found
}

// raw connects to a server as another application would.
func raw(t testing.TB, addr string) *conn {
	t.Helper()
	nc, err := net.Dial("tcp", addr)
	check(t, err, nil)
	c := newConn(nc)
	t.Cleanup(c.discard)
	return c
}

func rawSet(t testing.TB, c *conn, key, value string) {
	t.Helper()
	if reply, err := c.ask("set ", key, " 0 0 ", strconv.Itoa(len(value)), "\r\n", value); reply != "STORED" {
		t.Fatalf("set: %q, %v", reply, err)
	}
}

func rawGet(t testing.TB, c *conn, key string) (it item) {
	t.Helper()
	check(t, c.gets("", 1, func(int) string { return key }, func(_ int, found item) { it = found }), nil)
	return it
}

func stat(t testing.TB, c *conn, name string) int {
	t.Helper()
	stats, err := c.stats("stats")
	check(t, err, nil)
	n, err := strconv.Atoi(stats[name])
	check(t, err, nil)
	return n
}

func inner(s store.Store) *namespace {
	return s.(interface{ Unwrap() store.Store }).Unwrap().(*namespace)
}

func poolOf(s store.Store) *connections { return inner(s).servers[0].pool }
