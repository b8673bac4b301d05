package bolt

import (
	"bytes"
	"os"
	"testing"

	"github.com/sojourn/sojourn/store"
)

func TestCommitsStaySmallOnceManyRecordsHaveGone(t *testing.T) {
	const records = 128
	path := tempPath(t)
	s := mustOpen(t, "bolt:"+path+"?read_timeout=60")
	kept := mustCreate(t, s, store.Record{Key: "kept", Value: bytes.Repeat([]byte("needle"), 300)})
	pagesOfAWrite := func() int64 {
		before := inner(s).file.db.Stats()
		var err error
		kept.Version, err = s.Replace(t.Context(), kept)
		check(t, err, nil)
		after := inner(s).file.db.Stats()
		return after.TxStats.GetPageCount() - before.TxStats.GetPageCount()
	}
	usual := pagesOfAWrite()
	fill(t, s, records, store.Record{Value: make([]byte, 256<<10)})
	inParallel(t, 16, records, func(i int) error { return s.Delete(t.Context(), keyOf(i), 0) })
	pagesOfAWrite() // Freed pages count as free a commit later.
	if n := pagesOfAWrite(); n > usual {
		t.Errorf("a write takes %d pages, and took %d", n, usual)
	}

	crashed := readFile(t, path)
	check(t, s.Close(), nil)
	checkTree(t, path)
	writeFile(t, path, crashed)
	s = mustOpen(t, "bolt:"+path)
	check(t, errOf(s.Get(t.Context(), "kept")), nil)
	check(t, s.Close(), nil)
	checkTree(t, path)

	for size, at := os.Getpagesize(), 0; at < len(crashed); at += size {
		if page := crashed[at : at+size]; bytes.Contains(page, []byte("needle")) {
			clear(page)
		}
	}
	writeFile(t, path, crashed)
	checkFailure(t, errOf(store.Open(t.Context(), "bolt:"+path)), "damaged")
}
