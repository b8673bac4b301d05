package integration_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

// cached returns how many indexes and entries the namespace holds.
func (p *process) cached() (n int) {
	for key := range p.records() {
		if strings.HasPrefix(key, "c:") {
			n++
		}
	}
	return n
}

func TestCache(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		keys := []string{"", "https://shop.example/a b?q=*#\x00\xff", "a", "A", strings.Repeat("long", 9999)}
		token := a.serve(visit(), func(x exchange) {
			for i, key := range keys {
				check(pages.Put(x.ctx, x.s, key, fmt.Sprint(i), 0))
			}
		}).token()
		var s *Session
		equal(t, "cost of a load", b.cost(func() { s = b.load(token) }), cost{reads: 1})
		equal(t, "size of the session", s.Info().Size, 0)
		for i, key := range keys {
			equal(t, "entry", maybe(pages.Get(bg, s, key)), some(fmt.Sprint(i)))
		}
		equal(t, "in another cache", maybe(Cache[string]("other").Get(bg, s, "a")).ok, false)
		equal(t, "in another session", maybe(pages.Get(bg, a.saved(), "a")).ok, false)
		_, _, err := Cache[int]("pages").Get(bg, s, "a")
		wantText(t, err, `cannot decode "pages"`)

		big := strings.Repeat("x", 510<<10)
		check(pages.PutByToken(bg, a.Manager, token, "a", big, time.Hour))
		wantErr(t, "Put", pages.Put(bg, s, "a", big+big[:1024], 0), ErrTooLarge)
		check(s.Rotate(bg))
		equal(t, "by token", maybe(pages.GetByToken(bg, a.Manager, s.Token(), "a")), some(big))
		check(pages.Delete(bg, s, "a"))
		check(pages.Delete(bg, s, "a"))
		equal(t, "after Delete", maybe(pages.Get(bg, s, "a")).ok, false)

		together(t, 10, func(i int) { check(pages.PutByToken(bg, []*process{a, b}[i%2].Manager, token, "same", "value", 0)) })
		equal(t, "after parallel Puts", maybe(pages.Get(bg, s, "same")), some("value"))
		equal(t, "records", a.cached(), 1+5)
	})
}

func TestCacheOutlivesTheClient(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(pages.Put(bg, s, "old", "stale", 0))
		ctx, leave := context.WithCancel(bg)
		defer leave()
		p.serve(visit(s.Token()).WithContext(ctx), func(x exchange) {
			leave()
			check(pages.Put(x.ctx, x.s, "new", "fresh", 0))
			check(pages.Delete(x.ctx, x.s, "old"))
			equal(t, "in the request", maybe(pages.Get(x.ctx, x.s, "new")), some("fresh"))
		})
		equal(t, "the entry put", maybe(pages.Get(bg, s, "new")), some("fresh"))
		equal(t, "the entry deleted", maybe(pages.Get(bg, s, "old")).ok, false)
		wantErr(t, "outside a request", pages.Put(ctx, s, "new", "late", 0), context.Canceled)
	})
}

func TestCacheGoesWithItsSessionOrUser(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for name, change := range map[string]func(*Session){
			"a logout":     func(s *Session) { check(s.Destroy(bg)) },
			"a revocation": func(s *Session) { must(b.Revoke(bg, s.ID())) },
			"a login":      func(s *Session) { check(s.Login(bg, "user-1")) },
			"ClearCache":   func(s *Session) { check(s.ClearCache(bg)) },
			"another user's login": func(s *Session) {
				check(s.Login(bg, "user-1"))
				check(pages.Put(bg, s, "/", "private", 0))
				check(s.Login(bg, "user-2"))
			},
		} {
			stale := a.saved()
			check(pages.Put(bg, stale, "/", "home", 0))
			s := b.load(stale.Token())
			change(s)
			equal(t, "reachable after "+name, maybe(pages.Get(bg, s, "/")).ok || maybe(pages.Get(bg, stale, "/")).ok, false)
			equal(t, "records after "+name, a.cached(), 0)
		}
	})
}

func TestCacheIsUnreachableEvenIfItsRemovalFails(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(pages.Put(bg, s, "/", "home", 0))
		p.around(func(c call, do func() error) error {
			if strings.HasPrefix(c.key, "c:") {
				return errOutage
			}
			return do()
		})
		check(s.Login(bg, "user-1"))
		p.wantReport(errOutage)
		p.around(nil)
		equal(t, "reachable", maybe(pages.Get(bg, s, "/")).ok, false)
		pass(20 * time.Minute)
		p.load(s.Token())
		pass(20 * time.Minute)
		check(p.Cleanup(bg))
		equal(t, "records", p.cached(), 0)
	})
}

func TestCacheExpiry(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Lifetime: Never, CleanupInterval: time.Minute})
		s := p.saved()
		wantText(t, pages.Put(bg, s, "brief", "x", -time.Second), "a millisecond or more")
		check(pages.Put(bg, s, "brief", "x", time.Second))
		check(pages.Put(bg, s, "lasting", "x", 0))
		pass(time.Second - ms)
		equal(t, "just before its end", maybe(pages.Get(bg, s, "brief")).ok, true)
		pass(ms)
		equal(t, "at its end", maybe(pages.Get(bg, s, "brief")).ok, false)
		for range 100 {
			pass(20 * time.Minute)
			equal(t, "while the session is used", maybe(pages.GetByToken(bg, p.Manager, s.Token(), "lasting")).ok, true)
		}
		pass(32 * time.Minute)
		equal(t, "after the idle timeout", maybe(pages.Get(bg, s, "lasting")).ok, false)
		equal(t, "records", len(p.records()), 0)
	})
}

func TestRequestWithAnOldTokenCannotFillTheCache(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, s := range []*Session{a.saved(), a.loggedIn("user-1")} {
			check(pages.Put(bg, s, "/", "home", 0))
			var token string
			a.serve(visit(s.Token()), func(x exchange) {
				token = b.serve(visit(s.Token()), logIn("user-1")).token()
				wantErr(t, "Put", pages.Put(x.ctx, x.s, "/account", "planted", 0), ErrEnded)
			})
			equal(t, "reachable", maybe(pages.GetByToken(bg, b.Manager, token, "/account")).ok, false)
		}
	})
}

func TestCacheDeleteDoesNotDependOnTheIndex(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(pages.Put(bg, s, "/", "home", 0))
		check(p.raw.Delete(bg, wire.CacheIndexKey(s.ID()), 0)) // A cache may evict it.
		check(pages.Delete(bg, s, "/"))
		equal(t, "reachable", maybe(pages.Get(bg, s, "/")).ok, false)
	})
}

func TestRacingPutLeavesNoEntryUnlisted(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{Lifetime: Never})
		put := func(s *Session) { check(pages.Put(bg, s, "/", "home", 0)) }
		remove := func(s *Session) { check(pages.Delete(bg, s, "/")) }
		empty := func(s *Session) { check(s.ClearCache(bg)) }
		for i, ops := range [][2]func(*Session){{put, remove}, {remove, put}, {put, empty}, {empty, put}} {
			crossings(a, b, func() (first, second, verify func()) {
				s, before := a.saved(), a.cached()
				put(s)
				other := b.load(s.Token())
				return func() { ops[0](s) }, func() { ops[1](other) }, func() {
					check(s.Destroy(bg))
					equal(t, fmt.Sprint("records left by race ", i), a.cached()-before, 0)
				}
			})
		}
	})
}

func TestJunkCacheEntryIsAMiss(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(pages.Put(bg, s, "/", "home", 0))
		for key := range p.records() {
			if key != s.ID() {
				p.plant(key, []byte("junk"))
			}
		}
		res := p.serve(visit(s.Token()), func(x exchange) {
			equal(t, "found", maybe(pages.Get(x.ctx, x.s, "/")).ok, false)
			check(pages.Put(x.ctx, x.s, "/", "again", 0))
			equal(t, "entry", maybe(pages.Get(x.ctx, x.s, "/")), some("again"))
		})
		equal(t, "status", res.status, http.StatusOK)
		p.wantReport(ErrCorrupt)
	})
}
