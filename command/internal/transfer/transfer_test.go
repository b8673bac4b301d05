package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/store"
)

// faulty is a store with hooks before its calls, which may fail them.
type faulty struct {
	store.Store
	onCreate func(store.Record) error
	junk     map[string]error // keys that read as these errors, until deleted
	scanErr  error
}

func (f *faulty) Create(ctx context.Context, r store.Record) (store.Version, error) {
	if f.onCreate != nil && !strings.HasPrefix(r.Key, ownPrefix) {
		if err := f.onCreate(r); err != nil {
			return 0, err
		}
	}
	return f.Store.Create(ctx, r)
}

func (f *faulty) damage(r store.Record, err error) (store.Record, error) {
	if bad := f.junk[r.Key]; err == nil && bad != nil && string(r.Value) == "junk" {
		return store.Record{Key: r.Key}, bad
	}
	return r, err
}

func (f *faulty) Get(ctx context.Context, key string) (store.Record, error) {
	return f.damage(f.Store.Get(ctx, key))
}

func (f *faulty) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for r, err := range f.Store.Scan(ctx, prefix) {
			if !yield(f.damage(r, err)) {
				return
			}
		}
		if f.scanErr != nil {
			yield(store.Record{}, f.scanErr)
		}
	}
}

func filled(t *testing.T, n int) *faulty {
	s := &faulty{Store: memory.New()}
	for i := range n {
		set(t, s, store.Record{Key: fmt.Sprint("a:scs:k", i), Value: fmt.Append(nil, i), Expires: time.Now().Add(time.Hour), Due: time.Now()})
	}
	return s
}

func set(t *testing.T, s *faulty, r store.Record) {
	t.Helper()
	drop(t, s, r.Key)
	if _, err := s.Store.Create(t.Context(), r); err != nil {
		t.Error(err)
	}
}

func drop(t *testing.T, s store.Store, key string) {
	t.Helper()
	if err := s.Delete(t.Context(), key, 0); err != nil && !errors.Is(err, store.ErrNotFound) {
		t.Error(err)
	}
}

func contents(t *testing.T, s store.Store) map[string]string {
	all := map[string]string{}
	for r, err := range s.Scan(t.Context(), "") {
		all[r.Key] = fmt.Sprint(string(r.Value), r.Expires.UnixMilli(), r.Due.UnixMilli(), err)
	}
	delete(all, markKey)
	return all
}

type counts = [outcomes]int

func expect(t *testing.T, from, to store.Store, opts Options, want counts) Result {
	t.Helper()
	r, err := Copy(t.Context(), End{from, "a:"}, End{to, "b:"}, opts)
	if err != nil || r.Counts != want {
		t.Fatalf("got %v, %v; want %v", r.Counts, err, want)
	}
	return r
}

func expectEqual(t *testing.T, a, b store.Store) {
	t.Helper()
	if a, b := contents(t, a), contents(t, b); !maps.Equal(a, b) {
		t.Errorf("the ends differ:\n%v\n%v", a, b)
	}
}

func TestCopyAndCopyAgain(t *testing.T) {
	from, to, third := filled(t, 1000), filled(t, 0), filled(t, 0)
	set(t, from, store.Record{Key: "eternal"})
	set(t, from, store.Record{Key: "largest", Value: make([]byte, store.MaxValueSize)})
	expect(t, from, to, Options{}, counts{Copied: 1002, Matched: 1002})
	expectEqual(t, from, to)
	expect(t, from, to, Options{}, counts{Identical: 1002, Matched: 1002})
	expect(t, to, third, Options{}, counts{Copied: 1002, Matched: 1002})
	if _, err := from.Get(t.Context(), markKey); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the source was marked: %v", err)
	}
}

func TestResume(t *testing.T) {
	for _, cause := range []error{io.ErrUnexpectedEOF, context.Canceled} {
		from, to := filled(t, 2000), filled(t, 0)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var calls atomic.Int32
		to.onCreate = func(store.Record) error {
			if calls.Add(1) <= 700 {
				return nil
			}
			if errors.Is(cause, context.Canceled) {
				cancel()
			}
			return cause
		}
		first, err := Copy(ctx, End{from, "a:"}, End{to, "b:"}, Options{})
		done := len(contents(t, to))
		if !errors.Is(err, cause) || first.Counts[Copied] != done || done == 0 || done > 700 {
			t.Fatalf("got %v, %v, with %d stored", first, err, done)
		}
		to.onCreate = nil
		if r := expect(t, from, to, Options{}, counts{Copied: 2000 - done, Identical: done, Matched: 2000}); !r.Resumed || r.Merged {
			t.Errorf("got %+v", r)
		}
		expectEqual(t, from, to)
	}
}

func TestAFailedScanDoesNotFinish(t *testing.T) {
	from, to := filled(t, 3), filled(t, 0)
	from.scanErr = io.ErrUnexpectedEOF
	_, err := Copy(t.Context(), End{from, "a:"}, End{to, "b:"}, Options{})
	if m, _, _ := readMark(t.Context(), to); !errors.Is(err, from.scanErr) || !strings.HasPrefix(err.Error(), "source") || m != started {
		t.Errorf("got %v, and the mark %q", err, m)
	}
}

func TestConflicts(t *testing.T) {
	from, to := filled(t, 5), filled(t, 0)
	to.junk = map[string]error{"a:scs:k3": store.ErrCorrupt, "a:scs:k4": store.ErrFormat}
	for i, change := range []func(*store.Record){
		func(r *store.Record) { r.Value = []byte("other") },
		func(r *store.Record) { r.Expires = r.Expires.Add(time.Second) },
		func(r *store.Record) { r.Due = time.Time{} },
		func(r *store.Record) { r.Value = []byte("junk") },
		func(r *store.Record) { r.Value = []byte("junk") },
	} {
		r, _ := from.Get(t.Context(), fmt.Sprint("a:scs:k", i))
		change(&r)
		set(t, to, r)
	}
	before := contents(t, to)
	if r := expect(t, from, to, Options{}, counts{Conflict: 5, Different: 5}); r.Changed() != 0 || !maps.Equal(before, contents(t, to)) {
		t.Error("a conflict was overwritten, or counted twice")
	}
	expect(t, from, to, Options{Overwrite: true}, counts{Overwritten: 4, Conflict: 1, Matched: 4, Different: 1})
}

func TestUnreadableSource(t *testing.T) {
	from, to := filled(t, 3), filled(t, 0)
	from.junk = map[string]error{"x": store.ErrCorrupt, "y": store.ErrFormat}
	set(t, from, store.Record{Key: "x", Value: []byte("junk")})
	set(t, from, store.Record{Key: "y", Value: []byte("junk")})
	set(t, to, store.Record{Key: "y", Value: []byte("kept")})
	expect(t, from, to, Options{Prune: true}, counts{Copied: 3, Unreadable: 2, Matched: 4})
}

func TestDeletesBetweenRuns(t *testing.T) {
	from, to := filled(t, 3), filled(t, 0)
	expect(t, from, to, Options{}, counts{Copied: 3, Matched: 3})
	drop(t, to, "a:scs:k0")
	drop(t, from, "a:scs:k1")
	if r := expect(t, from, to, Options{}, counts{Withheld: 1, Identical: 1, Matched: 1, Extra: 1}); r.Merged {
		t.Error("a second run passed for a merge")
	}
	expect(t, from, to, Options{Overwrite: true, Prune: true}, counts{Copied: 1, Identical: 1, Matched: 2, Pruned: 1})
	expectEqual(t, from, to)

	drop(t, to, "a:scs:k2")
	if r := expect(t, to, from, Options{}, counts{Identical: 1, Matched: 1, Extra: 1}); r.Merged {
		t.Error("a copy back passed for a merge")
	}
}

func TestChangesDuringARun(t *testing.T) {
	from, to := filled(t, 3), filled(t, 0)
	to.onCreate = func(r store.Record) error {
		switch r.Key {
		case "a:scs:k0":
			drop(t, from, r.Key)
		case "a:scs:k1":
			set(t, from, store.Record{Key: r.Key, Value: []byte("newer")})
		}
		return nil
	}
	if r := expect(t, from, to, Options{}, counts{Copied: 3, Extra: 1, Different: 1, Matched: 1}); r.Changed() != 1 || r.Merged {
		t.Errorf("got %+v", r)
	}
}

func TestMerge(t *testing.T) {
	from, to := filled(t, 2), filled(t, 0)
	set(t, to, store.Record{Key: "a:scs:own"})
	if r := expect(t, from, to, Options{}, counts{Copied: 2, Matched: 2, Extra: 1}); !r.Merged {
		t.Error("not a merge")
	}
}

func TestEmptySource(t *testing.T) {
	to := filled(t, 0)
	if r := expect(t, filled(t, 0), to, Options{}, counts{}); !r.Empty {
		t.Error("not empty")
	}
	expect(t, filled(t, 2), to, Options{}, counts{Copied: 2, Matched: 2})
	if _, err := Copy(t.Context(), End{filled(t, 0), "a:"}, End{to, "b:"}, Options{Prune: true}); !errors.Is(err, ErrPruneAll) || len(contents(t, to)) != 2 {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownMarkCountsAsFinished(t *testing.T) {
	for stored, want := range map[string]counts{"1:started": {Copied: 1, Matched: 1}, "1:finished": {Withheld: 1}, "2:other": {Withheld: 1}} {
		to := filled(t, 0)
		set(t, to, store.Record{Key: "~copy:mark", Value: []byte(stored)})
		expect(t, filled(t, 1), to, Options{}, want)
	}
}

func TestWorkUnderWayIsBounded(t *testing.T) {
	for size, want := range map[int]int32{10: maxCalls, store.MaxValueSize: maxBytes / store.MaxValueSize} {
		synctest.Test(t, func(t *testing.T) {
			value, release := make([]byte, size), make(chan struct{})
			all := func(yield func(store.Record, error) bool) {
				for i := 0; i < 1000 && yield(store.Record{Value: value}, nil); i++ {
				}
			}
			var begun atomic.Int32
			done := make(chan error)
			go func() {
				done <- inParallel(t.Context(), all, func(context.Context, store.Record, error) error {
					begun.Add(1)
					<-release
					return nil
				})
			}()
			synctest.Wait()
			atOnce := begun.Load()
			close(release)
			if err := <-done; err != nil || atOnce != want || begun.Load() != 1000 {
				t.Errorf("%d bytes: %d at once, %d in all, %v", size, atOnce, begun.Load(), err)
			}
		})
	}
}

func TestPruneSparesALongerPrefix(t *testing.T) {
	const id = "4ZQ2JX7RLKD3WTM6YBHN5VCFAE"
	from, to := filled(t, 1), filled(t, 0)
	for _, key := range []string{id, "admin:" + id, "admin:a:scs:k0", "a:" + id} {
		set(t, to, store.Record{Key: key})
	}
	expect(t, from, to, Options{Prune: true}, counts{Copied: 1, Matched: 4, Pruned: 1})
}
