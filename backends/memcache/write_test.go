package memcache

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

func TestExptime(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for _, left := range []time.Duration{30 * time.Second, time.Hour, 30*day - time.Minute} {
		if got := time.Duration(exptime(now.Add(left))) * time.Second; got <= time.Until(now.Add(left))+time.Second || got > left+3*time.Second {
			t.Errorf("%v is sent as %v", left, got)
		}
	}
	if at := now.Add(31 * day); at.Add(day).Unix() <= math.MaxInt32 && exptime(at) != at.Add(day).Unix() {
		t.Errorf("31 days are sent as %d", exptime(at))
	}
	for at, want := range map[time.Time]int64{{}: 0, now: -1, time.Unix(0, 0): -1, time.Unix(1<<33, 0): 0} {
		if got := exptime(at); got != want {
			t.Errorf("%v is sent as %d, want %d", at, got, want)
		}
	}
}

func TestOldVersionFailsThoughItsCASIDRecurs(t *testing.T) {
	srv := testserver.Memcached(t, options{})
	s := mustOpen(t, srv.DSN())
	mustCreate(t, s, "k", "before")
	old, id := mustGet(t, s, "k", "before"), rawGet(t, raw(t, srv.Addr), "session:k").cas

	srv.Restart()
	mustCreate(t, mustOpen(t, srv.DSN()), "k", "after")
	if again := rawGet(t, raw(t, srv.Addr), "session:k").cas; again != id {
		t.Skipf("this server does not give id %d out again, but %d", id, again)
	}
	check(t, errOf(s.Replace(t.Context(), old)), store.ErrConflict)
	check(t, s.Delete(t.Context(), "k", old.Version), store.ErrConflict)
	mustGet(t, s, "k", "after")
}

func TestDroppedReplyIsNeverSentAgain(t *testing.T) {
	srv, ctx := testserver.Memcached(t, options{}), t.Context()
	proxy, c := testserver.Proxy(t, srv.Addr), raw(t, srv.Addr)
	s := mustOpen(t, "memcache://"+proxy.Addr+"?retry_attempts=5", unproved)

	proxy.DropReplyTo("add ")
	checkFailure(t, errOf(s.Create(ctx, store.Record{Key: "k", Value: []byte("1")})))

	proxy.DropReplyTo("gets ") // A read is safe to repeat.
	r := mustGet(t, s, "k", "1")

	proxy.DropReplyTo("cas ")
	r.Value = []byte("2")
	checkFailure(t, errOf(s.Replace(ctx, r)))
	mustGet(t, s, "k", "2")

	proxy.DropReplyTo("md ")
	checkFailure(t, s.Delete(ctx, "k", 0))
	check(t, errOf(s.Get(ctx, "k")), store.ErrNotFound)
	if sets := stat(t, c, "cmd_set"); sets != 2 {
		t.Fatalf("the server saw %d writes, want 2", sets)
	}
}

func TestRefusalAtTheMemoryLimit(t *testing.T) {
	s, ctx := mustOpen(t, testserver.Memcached(t, options{Args: []string{"-m", "4", "-M"}}).DSN()), t.Context()
	value := strings.Repeat("v", 20_000)
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		_, err = s.Create(ctx, store.Record{Key: strconv.Itoa(i), Value: []byte(value)})
	}
	checkFailure(t, err, "out of memory", "-m")

	r := mustGet(t, s, "0", value)
	r.Value[0] = 'w'
	checkFailure(t, errOf(s.Replace(ctx, r)), "out of memory")
	mustGet(t, s, "0", value)
	check(t, s.Delete(ctx, "0", r.Version), nil) // A logout needs no room.
	check(t, errOf(s.Get(ctx, "0")), store.ErrNotFound)
}

func TestEvictedRecordStaysGone(t *testing.T) {
	s, ctx := mustOpen(t, testserver.Memcached(t, options{Args: []string{"-m", "4"}}).DSN()), t.Context()
	value := strings.Repeat("v", 20_000)
	first := mustCreate(t, s, "first", value)
	for i := range 1000 {
		// Even a server that evicts may find nothing to evict for a moment.
		if _, err := s.Create(ctx, store.Record{Key: strconv.Itoa(i), Value: first.Value}); errors.Is(err, store.ErrExists) {
			t.Fatal(err)
		}
	}
	check(t, errOf(s.Replace(ctx, first)), store.ErrNotFound)
}

func TestItemSizeLimitLeavesTheOldValue(t *testing.T) {
	s := mustOpen(t, testserver.Memcached(t, options{Args: []string{"-I", "64k", "-o", "slab_chunk_max=16384"}}).DSN())
	r := mustCreate(t, s, "k", "small")
	r.Value = make([]byte, 100_000)
	err := errOf(s.Replace(t.Context(), r))
	check(t, err, store.ErrTooLarge)
	checkFailure(t, err, "-I")
	mustGet(t, s, "k", "small")
}

func TestPipelinesOverTLS(t *testing.T) {
	t.Parallel()
	dsn := testserver.Memcached(t, options{TLS: true}).DSN()
	for _, size := range []int{0, 100, 1000, 5000, 40_000} {
		s := mustOpen(t, with(dsn, "read_timeout=20")) // A new connection's TLS records are short.
		var g errgroup.Group
		for i := range 500 {
			g.Go(func() error {
				return errOf(s.Create(t.Context(), store.Record{Key: fmt.Sprint(size, "-", i), Value: make([]byte, size+i)}))
			})
		}
		check(t, g.Wait(), nil)
	}
}
