package conformance

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/store"
)

// server holds the data of stores that keep the contract but for one flaw,
// named where it acts. With no flaw they take every liberty that the contract
// allows: no version from a write, times rounded down, records yielded twice.
type server struct {
	flaw string

	mu       sync.Mutex
	rows     map[string]row // by prefix and key
	previous map[string]row
	written  []store.Record
	handles  int
	down     bool
}

type row struct {
	store.Record
	unreadable error
	unindexed  bool
}

func newServer(flaw string) *server {
	return &server{flaw: flaw, rows: map[string]row{}, previous: map[string]row{}}
}

func (s *server) has(flaw string) bool { return s.flaw == flaw }

func (s *server) harness() Harness {
	return Harness{
		Open: func(ctx context.Context, prefix string) (store.Store, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.handles++
			switch {
			case s.has("ignores the prefix"):
				prefix = ""
			case s.has("folds the prefix's case"):
				prefix = strings.ToLower(prefix)
			case s.has("cuts the prefix short"):
				prefix = prefix[:min(len(prefix), 64)]
			case s.has("gives each handle its own data"):
				prefix += strings.Repeat("'", s.handles) + ":"
			}
			return &flawed{server: s, prefix: prefix, opening: ctx}, nil
		},
		Plant: func(_ context.Context, prefix, key string, kind error) (func() error, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.rows[prefix+key] = row{Record: store.Record{Key: key}, unreadable: kind}
			return func() error {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.rows, prefix+key)
				return nil
			}, nil
		},
	}
}

type flawed struct {
	*server
	prefix  string
	opening context.Context
	closed  atomic.Bool
	looping atomic.Int32
	cache   sync.Map
}

// begin locks the server, unless the call must fail.
func (f *flawed) begin(ctx context.Context, input error) error {
	switch {
	case f.has("dies with Open's context") && f.opening.Err() != nil:
		return f.opening.Err()
	case f.closed.Load() && !f.has("works after Close"):
		return store.ErrClosed
	case ctx.Err() != nil && !f.has("ignores the context"):
		return ctx.Err()
	case f.has("accepts any key") && errors.Is(input, store.ErrInvalidKey):
	case f.has("accepts any size") && errors.Is(input, store.ErrTooLarge):
	case input != nil:
		return input
	}
	f.mu.Lock()
	if f.down {
		f.mu.Unlock()
		return errors.New("connection closed")
	}
	return nil
}

func (f *flawed) name(key string) string {
	if f.has("folds the key's case") {
		key = strings.ToLower(key)
	}
	return f.prefix + key
}

// find returns the live record under key. Under the flaw given, an expired one
// counts too.
func (f *flawed) find(key, seesExpired string) (store.Record, error) {
	r, ok := f.rows[f.name(key)]
	if !ok || r.Expired(time.Now()) && !f.has(seesExpired) {
		return store.Record{}, store.ErrNotFound
	}
	return r.Record, r.unreadable
}

// pause lets other calls in, under the flaw given.
func (f *flawed) pause(flaw string) {
	if f.has(flaw) {
		f.mu.Unlock()
		time.Sleep(30 * time.Millisecond)
		f.mu.Lock()
	}
}

// step takes the time of a quick round trip, in which other calls get in.
func (f *flawed) step() {
	f.mu.Unlock()
	time.Sleep(100 * time.Microsecond)
	f.mu.Lock()
}

func (f *flawed) expired(key string) bool {
	r, ok := f.rows[f.name(key)]
	return ok && r.Expired(time.Now())
}

// reap removes an expired record in a second step, under the flaw given.
func (f *flawed) reap(key, flaw string) bool {
	if !f.has(flaw) || !f.expired(key) {
		return false
	}
	f.step()
	delete(f.rows, f.name(key))
	return true
}

// unindex hides a key from Due in a second step, under the flaw given.
func (f *flawed) unindex(key, flaw string) {
	if f.has(flaw) {
		f.step()
		if r, ok := f.rows[f.name(key)]; ok {
			r.unindexed = true
			f.rows[f.name(key)] = r
		}
	}
}

func (f *flawed) Get(ctx context.Context, key string) (store.Record, error) {
	if f.has("takes a cancelled read for a miss") && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(50 * time.Millisecond):
		}
	}
	if err := f.begin(ctx, store.CheckKey(key)); err != nil {
		if f.has("takes a cancelled read for a miss") {
			err = store.ErrNotFound
		}
		return store.Record{}, err
	}
	defer f.mu.Unlock()
	if f.reap(key, "Get removes an expired record unconditionally") {
		return store.Record{}, store.ErrNotFound
	}
	r, err := f.find(key, "Get sees expired records")
	switch cached, ok := f.cache.Load(key); {
	case f.has("caches reads") && ok:
		return cached.(store.Record), nil
	case f.has("caches reads") && err == nil:
		f.cache.Store(key, r)
	case f.has("reads from a lagging replica") && f.previous[f.name(key)].Key != "":
		return f.previous[f.name(key)].Record, nil
	case f.has("returns an empty record for a miss"):
		err = nil
	case f.has("takes a damaged record for a miss") && err != nil:
		err = store.ErrNotFound
	case f.has("expires early") && r.Expired(time.Now().Add(time.Hour)):
		err = store.ErrNotFound
	case f.has("hands out its own slice"):
		return r, err
	}
	r.Value = bytes.Clone(r.Value)
	return r, err
}

func (f *flawed) put(r store.Record) (store.Version, error) {
	old := f.rows[f.name(r.Key)]
	given := r
	r.Value, r.Version = bytes.Clone(r.Value), store.NewVersion()
	r.Expires, r.Due = r.Expires.Truncate(time.Millisecond), r.Due.Truncate(time.Millisecond)
	switch f.flaw {
	case "keeps the caller's slice":
		r.Value = given.Value
	case "keeps the version that it is given":
		r.Version = max(given.Version, 1)
	case "counts versions from 1":
		r.Version = old.Version + 1
	case "cuts values at 64 KiB":
		r.Value = r.Value[:min(len(r.Value), 64<<10)]
	case "cuts values at a zero byte":
		r.Value, _, _ = bytes.Cut(r.Value, []byte{0})
	case "drops the due time":
		r.Due = time.Time{}
	case "never clears the due time":
		if r.Due.IsZero() {
			r.Due = old.Due
		}
	case "never moves the expiry":
		if old.Key != "" {
			r.Expires = old.Expires
		}
	case "keeps times as nanoseconds":
		r.Expires = time.Unix(0, r.Expires.UnixNano())
	case "takes a past expiry for none":
		if r.Expired(time.Now()) {
			r.Expires = time.Time{}
		}
	case "purges by a stale list":
		f.written = append(f.written, r)
	case "returns another call's version":
		defer func() { f.rows[f.name(r.Key)] = row{Record: at(r.Version+1, r)} }()
		return r.Version, nil
	}
	f.previous[f.name(r.Key)], f.rows[f.name(r.Key)] = old, row{Record: r}
	return 0, nil
}

func (f *flawed) Create(ctx context.Context, r store.Record) (store.Version, error) {
	if f.has("holds a lock through a loop") && f.looping.Load() > 0 {
		<-ctx.Done()
	}
	if err := f.begin(ctx, r.Check()); err != nil {
		return 0, err
	}
	defer f.mu.Unlock()
	if _, err := f.find(r.Key, "Create sees expired records"); !errors.Is(err, store.ErrNotFound) && !f.has("Create overwrites") {
		return 0, store.ErrExists
	}
	if f.has("Create overwrites an expired record unconditionally") && f.expired(r.Key) {
		f.step()
	}
	f.pause("Create is not atomic")
	return f.put(r)
}

func (f *flawed) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	if f.has("takes Close for a conflict") {
		time.Sleep(10 * time.Millisecond)
		if f.closed.Load() {
			return 0, store.ErrConflict
		}
	}
	if err := f.begin(ctx, r.Check()); err != nil {
		return 0, err
	}
	defer f.mu.Unlock()
	if f.reap(r.Key, "Replace removes an expired record unconditionally") {
		return 0, store.ErrNotFound
	}
	switch old, err := f.find(r.Key, "Replace sees expired records"); {
	case f.has("cannot confirm") && store.NeedsConfirm(ctx):
		return 0, errors.New("no replica")
	case f.has("Replace creates") && err != nil:
	case err != nil:
		return 0, err
	case f.has("Replace takes version 0 for any") && r.Version == 0:
	case f.has("compares 32 bits of a version") && uint32(r.Version) == uint32(old.Version):
	case old.Version != r.Version:
		return 0, store.ErrConflict
	}
	if r.Due.IsZero() {
		defer f.unindex(r.Key, "Replace drops the due entry in a second step")
	}
	f.pause("Replace is not atomic")
	return f.put(r)
}

func (f *flawed) Delete(ctx context.Context, key string, v store.Version) error {
	if err := f.begin(ctx, store.CheckKey(key)); err != nil {
		return err
	}
	defer f.mu.Unlock()
	if f.reap(key, "Delete removes an expired record unconditionally") {
		return store.ErrNotFound
	}
	switch old, err := f.find(key, "Delete sees expired records"); {
	case errors.Is(err, store.ErrCorrupt) && v == 0:
	case errors.Is(err, store.ErrFormat) && f.has("deletes a newer format"):
	case err != nil && f.has("Delete succeeds on nothing"), f.has("Delete does nothing"):
		return nil
	case err != nil:
		return err
	case v != 0 && v != old.Version && !f.has("Delete ignores the version"):
		return store.ErrConflict
	}
	delete(f.rows, f.name(key))
	f.unindex(key, "Delete drops the due entry in a second step")
	return nil
}

func (f *flawed) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return f.list(ctx, func(r row) bool {
		if f.has("takes Scan's prefix for a pattern") {
			matched, _ := path.Match(prefix+"*", r.Key)
			return matched
		}
		return strings.HasPrefix(r.Key, prefix)
	})
}

func (f *flawed) Due(ctx context.Context, t time.Time) iter.Seq2[store.Record, error] {
	if f.has("Due leaves out its own moment") {
		t = t.Add(-time.Nanosecond)
	}
	return f.list(ctx, func(r row) bool { return r.IsDue(t) && !r.unindexed })
}

func (f *flawed) snapshot(ctx context.Context, keep func(row) bool) ([]row, error) {
	if err := f.begin(ctx, nil); err != nil {
		return nil, err
	}
	defer f.mu.Unlock()
	var rows []row
	var expired int // in a row
	for _, name := range slices.Sorted(maps.Keys(f.rows)) {
		r, ok := f.rows[name]
		if !ok || f.reap(r.Key, "a listing removes expired records unconditionally") {
			continue
		}
		if expired++; !r.Expired(time.Now()) {
			expired = 0
		} else if expired == 1000 && f.has("takes a page of expired records for the end") {
			break
		}
		ours := name == f.name(r.Key)
		if f.has("takes the namespace for a pattern") {
			ours, _ = path.Match(f.prefix+"*", name)
		}
		if ours && keep(r) && (!r.Expired(time.Now()) || f.has("lists expired records")) {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (f *flawed) list(ctx context.Context, keep func(row) bool) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		f.looping.Add(1)
		defer f.looping.Add(-1)
		started := time.Now()
		rows, err := f.snapshot(ctx, keep)
		if err != nil {
			yield(store.Record{}, err)
			return
		}
		buffer := make([]byte, 0, 64)
		for i := 0; i < len(rows); i++ {
			r := rows[i]
			r.Value = bytes.Clone(r.Value)
			switch {
			case f.has("stops in silence when cancelled") && ctx.Err() != nil,
				f.has("stops in silence when closed") && f.closed.Load(),
				f.has("lists one page") && i == 500:
				return
			case f.has("times the whole loop") && time.Since(started) > 1500*time.Millisecond:
				yield(store.Record{}, context.DeadlineExceeded)
				return
			case f.has("lists no versions"):
				r.Version = 0
			case f.has("reuses a buffer"):
				r.Value = append(buffer, r.Value...)
			}
			more := yield(r.Record, r.unreadable)
			if !more && !f.has("yields after a break") || r.unreadable != nil && f.has("stops at a damaged record") {
				return
			}
			if f.has("") && i == 0 && !yield(r.Record, r.unreadable) {
				return
			}
			if f.has("pages by offset") && i%100 == 99 {
				rows, _ = f.snapshot(ctx, keep)
			}
		}
	}
}

func (f *flawed) Purge(ctx context.Context) (n int, err error) {
	if err := f.begin(ctx, nil); err != nil {
		return 0, err
	}
	defer f.mu.Unlock()
	var names []string
	for name, r := range f.rows {
		if name == f.name(r.Key) && (r.Expired(time.Now()) || f.has("purges what never expires") && r.Expires.IsZero()) {
			names = append(names, name)
		}
	}
	for _, r := range f.written {
		if r.Expired(time.Now()) {
			names = append(names, f.name(r.Key))
		}
	}
	if f.has("purges one page") {
		names = names[:min(len(names), 1000)]
	}
	if f.has("Purge removes what it found expired unconditionally") {
		f.step()
	}
	for _, name := range names {
		if !f.has("counts without purging") {
			delete(f.rows, name)
		}
	}
	return len(names), nil
}

func (f *flawed) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed.Swap(true) {
		if f.has("panics at a second Close") {
			panic("close of closed channel")
		}
		return nil
	}
	f.handles--
	f.down = f.down || f.has("closes every handle")
	return nil
}
