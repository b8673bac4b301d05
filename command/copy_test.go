package command

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// Each family of backends is a source and a destination at least once.
func TestEverythingWorksAfterACopy(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"bolt valkey", "valkey postgres", "postgres memcache", "memcache redis-cluster", "redis-cluster sqlite", "sqlite bolt"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			names := strings.Fields(route)
			testCopy(t, dsnOf(t, names[0]), dsnOf(t, names[1]))
		})
	}
}

func testCopy(t *testing.T, from, to string) {
	ctx := t.Context()
	opts := encrypted(t) // The command is given no keys.
	opts.ListenersElsewhere = true
	cart, reports := sojourn.Key[string]("cart"), sojourn.Cache[int]("reports")
	old := application(t, from, opts)
	phone, laptop := visit(t, old, "user-1", map[string]any{"cart": "tea"}), visit(t, old, "user-1", nil)
	must(t, reports.Put(ctx, phone, "/q1", 42, 0))
	left, idle := visit(t, old, "user-2", nil), visit(t, old, "", nil)
	wantEnds := map[string]sojourn.Reason{left.ID(): sojourn.ReasonLogout, idle.ID(): sojourn.ReasonLifetime, laptop.ID(): sojourn.ReasonRevoked}
	must(t, left.Destroy(ctx))
	must(t, idle.SetLifetime(time.Second))
	if err := idle.Save(ctx); !errors.Is(err, sojourn.ErrEnded) { // On a slow machine it ends at once.
		must(t, err)
	}

	source := rawStore(t, from)
	checkSource := unchanged(t, source)
	first := objects[copyReport](cli(t, exitOK, "copy", from, to, "--json"))[0]
	again := objects[copyReport](cli(t, exitOK, "copy", from, to, "--json"))[0]
	// Four sessions, a user's list, and a cache's index and entry.
	if first.Copied != 7 || !first.Finished || again.Copied != 0 || again.Identical != 7 {
		t.Errorf("got %+v, and then %+v", first, again)
	}
	checkSource()
	dest := rawStore(t, to)
	for want, err := range source.Scan(ctx, "") {
		must(t, err)
		if got, err := dest.Get(ctx, want.Key); err != nil || !got.Expires.Equal(want.Expires) || !got.Due.Equal(want.Due) {
			t.Errorf("%s: expires %v and is due %v (%v); want %v and %v", want.Key, got.Expires, got.Due, err, want.Expires, want.Due)
		}
	}

	m := application(t, to, opts)
	s, err := m.Load(ctx, phone.Token())
	must(t, err)
	if v, err := cart.Get(s); err != nil || v != "tea" {
		t.Errorf("the value is %q, %v", v, err)
	}
	if v, ok, err := reports.Get(ctx, s, "/q1"); err != nil || !ok || v != 42 {
		t.Errorf("the cache gives %v, %v, %v", v, ok, err)
	}
	if n, err := s.RevokeOthers(ctx); err != nil || n != 1 || alive(t, m, laptop) {
		t.Errorf("revoking by the user's list gave %d, %v", n, err)
	}
	heard := map[string]sojourn.Reason{}
	time.Sleep(time.Until(idle.Info().Created.Add(time.Second)))
	testserver.Eventually(t, "the ends", func() bool {
		maps.Copy(heard, ends(t, to, opts))
		return len(heard) >= len(wantEnds)
	})
	if !maps.Equal(heard, wantEnds) || alive(t, m, idle) {
		t.Errorf("listeners heard %v; want %v", heard, wantEnds)
	}
}

func TestALogoutBetweenTwoCopies(t *testing.T) {
	from, _ := held(t)
	to, _ := held(t)
	old, m := application(t, from, sojourn.Options{}), application(t, to, sojourn.Options{})
	leavesOld, leavesNew, shops := visit(t, old, "", nil), visit(t, old, "", nil), visit(t, old, "", nil)
	cli(t, exitOK, "copy", from, to).has("Copied 3")

	// The application is still on the source.
	cli(t, exitOK, "revoke", from, leavesOld.ID())
	must(t, sojourn.Key[string]("cart").Set(shops, "tea"))
	must(t, shops.Save(t.Context()))
	late := visit(t, old, "", nil)
	cli(t, exitProblems, "copy", from, to).has("Conflicts 1", "Withheld 1", "Extra 1", "extra: "+leavesOld.ID(), "conflict: "+shops.ID(), "--prune")
	cli(t, exitOK, "copy", from, to, "--overwrite", "--prune").has("Copied 1", "Overwritten 1", "Pruned 1")
	cli(t, exitOK, "show", to, shops.ID()).has("tea")
	if alive(t, m, leavesOld) || !alive(t, m, late) {
		t.Error("the copy did not catch up")
	}

	// It has moved to the destination.
	cli(t, exitOK, "revoke", to, leavesNew.ID())
	if cli(t, exitProblems, "copy", from, to).has("withheld: " + leavesNew.ID()); alive(t, m, leavesNew) {
		t.Error("a logout was undone")
	}
}

func TestCopyIntoAStoreInUse(t *testing.T) {
	from, _ := held(t)
	to, _ := held(t)
	m := application(t, to, sojourn.Options{})
	moved, own := visit(t, application(t, from, sojourn.Options{}), "", nil), visit(t, m, "", nil)
	if cli(t, exitOK, "copy", from, to).has("1 record of its own"); !alive(t, m, moved) || !alive(t, m, own) {
		t.Error("a session is missing")
	}
	cli(t, exitUsage, "copy", from+"?prefix=typo:", to, "--prune").has("the source is empty")
}

func TestCopyRefusesOneNamespace(t *testing.T) {
	t.Parallel()
	file := filepath.ToSlash(filepath.Join(t.TempDir(), "s.db"))
	visit(t, application(t, "bolt:"+file, sojourn.Options{}), "", nil)
	must(t, os.Link(file, file+".link"))
	cli(t, exitUsage, "copy", "bolt:"+file, "bolt:"+file+".link?prefix=session:").has("the same namespace")
	cli(t, exitOK, "copy", "bolt:"+file, "bolt:"+file+"?prefix=other:").has("Copied 1")

	server := testserver.Redis(t, testserver.RedisOptions{})
	valkey, redis := server.DSN("valkey")+"?read_timeout=20", server.DSN("redis")+"?read_timeout=20"
	visit(t, application(t, valkey, sojourn.Options{}), "", nil)
	defer unchanged(t, rawStore(t, valkey))()
	cli(t, exitUsage, "copy", valkey, redis).has("the same namespace")
	cli(t, exitUsage, "copy", valkey, valkey+"&prefix=session:new:").has("inside the other")
	cli(t, exitUsage, "copy", valkey+"&prefix=session:new:", valkey, "--prune").has("inside the other")
	cli(t, exitOK, "copy", valkey, server.DSN("redis")+"/1?read_timeout=20").has("Copied 1")
}

func TestCopyResumesAfterAFullServer(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, testserver.RedisOptions{Args: []string{"--maxmemory", "8mb"}})
	source, dest := dsnOf(t, "valkey"), server.DSN("valkey")+"?read_timeout=20"
	raw := rawStore(t, source)
	for i := range 40 {
		_, err := raw.Create(t.Context(), store.Record{Key: strings.Repeat("k", i+1), Value: make([]byte, 256<<10)})
		must(t, err)
	}
	cli(t, exitFailed, "copy", source, dest, "--json").has(`"finished":false`, "destination", "run the same command again")
	server.Do("CONFIG", "SET", "maxmemory", "0")
	if r := objects[copyReport](cli(t, exitOK, "copy", source, dest, "--json").has("resumed"))[0]; r.Copied+r.Identical != 40 || r.Copied == 0 {
		t.Errorf("got %+v", r)
	}
}
