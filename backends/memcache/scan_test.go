package memcache

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// The server lists for one client at a time.
func TestScansOfManyProcessesTakeTurns(t *testing.T) {
	t.Parallel()
	const records = 1500
	srv := testserver.Memcached(t, options{})
	s := mustOpen(t, srv.DSN())
	for i := range records {
		mustCreate(t, s, strconv.Itoa(i), "v")
	}
	var wg sync.WaitGroup
	for range 6 {
		s := mustOpen(t, srv.DSN())
		wg.Go(func() {
			for range 2 {
				if found := scanned(t.Context(), s); len(found) != records || found[""] != nil {
					t.Errorf("%d records, %v", len(found), found[""])
				}
			}
		})
	}
	wg.Wait()
}

func TestScanIsNotAUse(t *testing.T) {
	srv := testserver.Memcached(t, options{})
	s, c := mustOpen(t, srv.DSN()), raw(t, srv.Addr)
	mustCreate(t, s, "k", "v")
	if found := scanned(t.Context(), s); len(found) != 1 {
		t.Fatalf("found %v", found)
	}
	if reply, err := c.ask("mg session:k h"); reply != "HD h0" {
		t.Fatalf("the item counts as fetched: %q, %v", reply, err)
	}
}

func TestScanSkipsWhatGetCannotReach(t *testing.T) {
	a, b := testserver.Memcached(t, options{}), testserver.Memcached(t, options{})
	before, after := mustOpen(t, a.DSN()), mustOpen(t, a.DSN(b))
	for i := range 40 {
		mustCreate(t, before, strconv.Itoa(i), "v")
	}
	found := scanned(t.Context(), after)
	for i := range 40 {
		key := strconv.Itoa(i)
		if _, listed := found[key]; listed != (errOf(after.Get(t.Context(), key)) == nil) {
			t.Errorf("Scan and Get disagree on %s", key)
		}
	}
}

func TestServerThatDoesNotList(t *testing.T) {
	s := mustOpen(t, testserver.Memcached(t, options{Args: []string{"-X"}}).DSN())
	mustCreate(t, s, "k", "v")
	checkFailure(t, scanned(t.Context(), s)[""], "-X")
}

func TestPagesOfLargeValuesAreSmall(t *testing.T) {
	s := mustOpen(t, testserver.Memcached(t, options{}).DSN())
	for i := range 8 {
		mustCreate(t, s, strconv.Itoa(i), strings.Repeat("v", store.MaxValueSize))
	}
	pages, err := inner(s).servers[0].list(t.Context(), func(string) bool { return true })
	if len(pages) != 4 || err != nil {
		t.Fatalf("pages %q, %v", pages, err)
	}
}

// No answer, however wrong, may crash a reader or hold much memory.
func FuzzReplies(f *testing.F) {
	f.Add("VA 2147483647 c7\r\nab")
	f.Add("VA 2 c7\r\nab\r\nEN\r\n")
	f.Add("key=p%3Ak exp=-1 la=1 cas=2 fetch=no cls=1 size=66\nEND\r\n")
	f.Add("STAT pid 1\r\nEND\r\n")
	f.Fuzz(func(t *testing.T, reply string) {
		answering := func() *conn {
			return &conn{r: bufio.NewReader(strings.NewReader(reply)), w: bufio.NewWriter(io.Discard)}
		}
		keys := []string{"k", "j"}
		items := make([]item, len(keys))
		if answering().peek("p:", keys, items) == nil && len(items[0].data)+len(items[1].data) > len(reply) {
			t.Fatalf("more data than the reply had: %+v", items)
		}
		_, _ = answering().metadump("p:", func(string) bool { return true }, func() {})
		_, _ = answering().stats("stats")
	})
}
