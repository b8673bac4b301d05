package rediscore_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

func TestKeepsRecordsFollowsThePolicy(t *testing.T) {
	t.Parallel()
	srv := testserver.Redis(t, options{})
	stores := openBoth(t, srv.DSN)
	expect := func(want bool, stores ...store.Store) {
		t.Helper()
		for _, s := range stores {
			eventually(t, func() error { return equal(store.KeepsRecords(s), want) })
		}
	}
	expect(true, stores...)
	srv.Do("CONFIG", "SET", "maxmemory", "4mb", "maxmemory-policy", "allkeys-lru")
	expect(false, stores...)
	srv.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	expect(true, stores...)

	// A list may have gone while the policy was another, however briefly.
	srv.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	for i := range 100 {
		srv.Do("SET", strconv.Itoa(i), strings.Repeat("x", 100<<10))
	}
	srv.Do("CONFIG", "SET", "maxmemory", "0", "maxmemory-policy", "noeviction")
	expect(false, append(stores, openBoth(t, srv.DSN)...)...)
}
