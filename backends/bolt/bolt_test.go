package bolt

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

// planter edits the records bucket behind the stores of a file.
func planter(n *namespace) func(context.Context, string, string, error) (func() error, error) {
	return func(ctx context.Context, prefix, key string, kind error) (func() error, error) {
		value := []byte("junk")
		if errors.Is(kind, store.ErrFormat) {
			value = []byte{envelope.Magic, (envelope.Format + 1) << 1}
		}
		edit := func(do func(*bbolt.Bucket, []byte) error) error {
			return n.write(context.WithoutCancel(ctx), change{apply: func(t *txn) error {
				t.edits++
				return do(t.cursor().Bucket(), spaceOf(prefix).recordKey(nil, key))
			}})
		}
		return func() error { return edit((*bbolt.Bucket).Delete) },
			edit(func(b *bbolt.Bucket, k []byte) error { return b.Put(k, value) })
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	dataSource := "bolt:" + tempPath(t) + "?read_timeout=60"
	s := mustOpen(t, dataSource)
	mustCreate(t, s, store.Record{Key: "first"})
	h := conformance.DSN(dataSource)
	h.Plant = planter(inner(s))
	conformance.Run(t, h)
}

func TestConformanceOnOwnDatabase(t *testing.T) {
	t.Parallel()
	db := ownDB(t, tempPath(t), &bbolt.Options{NoSync: true})
	conformance.Run(t, conformance.Harness{Open: func(_ context.Context, prefix string) (store.Store, error) { return New(db, prefix) }})
	check(t, db.Update(func(*bbolt.Tx) error { return nil }), nil) // Still open.
}

func TestNoNamespaceLiesInsideAnother(t *testing.T) {
	path := tempPath(t)
	outer, nested := mustOpen(t, "bolt:"+path+"?prefix=a:"), mustOpen(t, "bolt:"+path+"?prefix=a:b:")
	mustCreate(t, nested, store.Record{Key: "k"})
	check(t, errOf(outer.Get(t.Context(), "b:k")), store.ErrNotFound)
	if keys := keysOf(t, outer.Scan(t.Context(), "")); len(keys) > 0 {
		t.Fatalf("Scan found %q", keys)
	}
}

func TestWaitingWritesShareATransaction(t *testing.T) {
	path := tempPath(t)
	stores := []store.Store{mustOpen(t, "bolt:"+path+"?prefix=a"), mustOpen(t, "bolt:"+path+"?prefix=b")}
	if inner(stores[0]).writer != inner(stores[1]).writer {
		t.Fatal("two prefixes of a file do not share their writes")
	}
	const writes = 1280
	before := commits(t, stores[0])
	inParallel(t, 64, writes, func(i int) error { return errOf(stores[i%2].Create(t.Context(), store.Record{Key: keyOf(i)})) })
	if n := commits(t, stores[0]) - before; n > writes/2 {
		t.Fatalf("%d transactions for %d writes", n, writes)
	}
}

func TestRefusedWritesCommitNothing(t *testing.T) {
	s, ctx := mustOpen(t, "bolt:"+tempPath(t)), t.Context()
	mustCreate(t, s, store.Record{Key: "k"})
	before := commits(t, s)
	check(t, errOf(s.Create(ctx, store.Record{Key: "k"})), store.ErrExists)
	check(t, errOf(s.Replace(ctx, store.Record{Key: "k", Version: 1})), store.ErrConflict)
	check(t, s.Delete(ctx, "other", 0), store.ErrNotFound)
	check(t, errOf(s.Purge(ctx)), nil)
	if commits(t, s) != before {
		t.Fatal("a transaction was committed")
	}
}

// Read transactions are used again, which must never show an older state.
func TestReadsSeeEveryFinishedWrite(t *testing.T) {
	s, ctx := mustOpen(t, "bolt:"+tempPath(t)), t.Context()
	inParallel(t, 4, 4, func(caller int) (err error) {
		r := store.Record{Key: strconv.Itoa(caller)}
		r.Version, err = s.Create(ctx, r)
		for i := 0; i < 100 && err == nil; i++ {
			for range 20 {
				if got, err := s.Get(ctx, r.Key); err != nil || got.Version != r.Version {
					return errors.Join(errors.New("a stale read"), err)
				}
			}
			r.Value = make([]byte, 300*i) // The file grows, and is mapped again.
			r.Version, err = s.Replace(ctx, r)
		}
		return err
	})
}

func TestStalledWriteTimesOut(t *testing.T) {
	s := mustOpen(t, "bolt:"+tempPath(t)+"?read_timeout=50ms")
	tx, err := inner(s).file.db.Begin(true)
	check(t, err, nil)
	err = errOf(s.Create(context.Background(), store.Record{Key: "k"}))
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound) // Reads go on.
	check(t, tx.Rollback(), nil)
	check(t, err, context.DeadlineExceeded)

	inner(s).writer.Close()
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound) // It is not made late.
}

func TestInspect(t *testing.T) {
	path := tempPath(t)
	r, err := inspect.Of(t.Context(), mustOpen(t, "bolt:"+path+"?prefix=GT:"))
	check(t, err, nil)
	if r.Topology != "embedded" || r.Prefix != "GT:" || r.Nodes[0].Addr != path || len(r.Risks) != 0 {
		t.Fatalf("report: %+v", r)
	}

	s, err := New(ownDB(t, tempPath(t), &bbolt.Options{NoSync: true}), "p")
	check(t, err, nil)
	r, err = s.(inspect.Inspector).Inspect(t.Context())
	check(t, errors.Join(err, s.Close()), nil)
	if len(r.Risks) != 1 {
		t.Fatalf("risks with NoSync: %q", r.Risks)
	}
}

func BenchmarkStore(b *testing.B) {
	const records = 2048
	s, ctx := mustOpen(b, "bolt:"+tempPath(b)), context.Background()
	fill(b, s, records, store.Record{Value: make([]byte, 400), Expires: time.Now().Add(time.Hour)})
	keys := make([]string, records)
	for i := range keys {
		keys[i] = keyOf(i)
	}
	for _, callers := range []int{1, 64} {
		b.Run("Get/"+strconv.Itoa(callers), func(b *testing.B) {
			b.ReportAllocs()
			inParallel(b, callers, b.N, func(i int) error { return errOf(s.Get(ctx, keys[i%records])) })
		})
		b.Run("GetReplace/"+strconv.Itoa(callers), func(b *testing.B) {
			b.ReportAllocs()
			before := commits(b, s)
			defer func() { b.ReportMetric(float64(b.N)/float64(commits(b, s)-before), "writes/commit") }()
			inParallel(b, callers, b.N, func(i int) error {
				r, err := s.Get(ctx, keys[i%records])
				if err != nil {
					return err
				}
				r.Expires = r.Expires.Add(time.Second)
				return errOf(s.Replace(ctx, r))
			})
		})
	}
	b.Run("Scan", func(b *testing.B) {
		b.ReportAllocs()
		for left := b.N; left > 0; {
			for _, err := range s.Scan(ctx, "") {
				if left--; err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}

func TestGetRemovesAnExpiredRecord(t *testing.T) {
	s := mustOpen(t, "bolt:"+tempPath(t))
	r := mustCreate(t, s, store.Record{Key: "k", Expires: time.Now().Add(20 * time.Millisecond)})
	time.Sleep(time.Until(r.Expires) + 2*time.Millisecond)
	check(t, errOf(s.Get(t.Context(), "k")), store.ErrNotFound)
	if n, err := s.Purge(t.Context()); n != 0 || err != nil {
		t.Fatalf("Purge = %d, %v: a clock set back would have found the record", n, err)
	}
}
