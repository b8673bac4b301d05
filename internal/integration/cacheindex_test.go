package integration_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

func TestCacheLimitsDropTheOldest(t *testing.T) {
	for name, c := range map[string]struct{ size, fit int }{"1,000 entries": {1, 1000}, "32 MiB": {500 << 10, 65}} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, at site) {
				p := at.start(Options{})
				s, value := p.saved(), strings.Repeat("x", c.size)
				for i := range c.fit + 5 {
					atMost(t, "calls of a Put", p.cost(func() { check(pages.Put(bg, s, fmt.Sprint(i), value, 0)) }).calls(), 7)
				}
				equal(t, "records", p.cached(), 1+c.fit)
				equal(t, "the last to go is there", maybe(pages.Get(bg, s, "4")).ok, false)
				equal(t, "the next is there", maybe(pages.Get(bg, s, "5")).ok, true)

				check(pages.Delete(bg, s, "9"))
				check(pages.Put(bg, s, "new", value, 0))
				equal(t, "it is still there once a Delete has made room", maybe(pages.Get(bg, s, "5")).ok, true)
			})
		})
	}
}

func TestEntryThatIsPutWhileItIsEvictedGoesWithTheSession(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		// 64 entries of this size fill the cache. Planting small ones in their place keeps the test quick.
		large := strings.Repeat("x", 510<<10)
		for i, keys := range [][2]string{{"new", "0"}, {"0", "new"}, {"new", "new"}} {
			full := a.saved()
			for i := range 64 {
				check(pages.Put(bg, full, fmt.Sprint(i), large, 0))
			}
			snapshot := a.records()
			for key, r := range snapshot {
				if wire.KindOf(key) == wire.CacheEntry {
					r.Value = r.Value[:2]
					snapshot[key] = r
				}
			}
			check(a.load(full.Token()).Destroy(bg))
			crossings(a, b, func() (first, second, verify func()) {
				for _, r := range snapshot {
					must(a.raw.Create(bg, r))
				}
				own, other := a.load(full.Token()), b.load(full.Token())
				return func() { check(pages.Put(bg, own, keys[0], large, 0)) }, func() { check(pages.Put(bg, other, keys[1], large, 0)) }, func() {
					check(own.Destroy(bg))
					equal(t, fmt.Sprint("records left by race ", i), len(a.records()), 0)
				}
			})
		}
	})
}

func TestPutAfterAnotherRequestsClearIsKept(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		s := a.saved()
		check(pages.Put(bg, s, "/", "old", 0))
		check(b.load(s.Token()).ClearCache(bg))
		check(pages.Put(bg, s, "/", "new", 0))
		equal(t, "entry", maybe(pages.GetByToken(bg, b.Manager, s.Token(), "/")), some("new"))
	})
}
