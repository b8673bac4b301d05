package integration_test

import (
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/fixture"
	"github.com/sojourn/sojourn/internal/table"

	. "github.com/sojourn/sojourn"
)

var writeFixture = flag.String("write-fixture", "", "write a fixture of the present format to this new file")

type fixtureCart struct {
	Items []string
	Total int64
	At    time.Time
}

var (
	fixtureKey   = Key[fixtureCart]("cart")
	fixtureValue = fixtureCart{[]string{"tea", "\xff"}, 1 << 62, time.Date(1999, 12, 31, 23, 59, 59, 1, time.UTC)}
)

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		return
	}
	timed(t, func(t *testing.T, at site) {
		p, f := at.start(Options{}), fixture.Namespace{Tokens: map[string]string{}}
		f.Tokens["anonymous"] = p.serve(visit(), func(x exchange) { check(fixtureKey.Set(x.s, fixtureValue)) }).token()
		f.Tokens["flash"] = p.serve(visit(), func(x exchange) { check(notices.Add(x.s, "one")); check(notices.Add(x.s, "two")) }).token()
		f.Tokens["barred"] = p.saved().Token()
		f.Tokens["logged in"] = p.serve(withHeader(visit(f.Tokens["barred"]), "User-Agent", "browser"), func(x exchange) {
			check(x.s.Remember(30 * day))
			logIn("user-1")(x)
		}).token()
		f.Tokens["before rotation"] = p.loggedIn("user-1").Token()
		f.Tokens["rotated"] = p.serve(visit(f.Tokens["before rotation"]), rotate).token()
		f.Tokens["ended"] = at.start(Options{ListenersElsewhere: true}).loggedIn("user-2").Token()
		must(p.RevokeUser(bg, "user-2"))
		f.Tokens["cache"] = p.serve(visit(), func(x exchange) { check(pages.Put(x.ctx, x.s, "/a?b", "page", time.Hour)) }).token()
		ask(p.route(nil, func(x exchange) { x.w.Header().Set("Vary", "Accept") }), visit(f.Tokens["cache"]))
		f.Tokens["encrypted"] = at.start(encrypted(1)).loggedIn("user-3").Token()
		f.Tokens["other cookie"] = func() string {
			at.dsn += "?prefix=session:"
			return at.start(Options{Cookie: Cookie{Name: "admin"}}).loggedIn("user-1").Token()
		}()

		f.Tokens["own idle timeout"] = p.serve(visit(), func(x exchange) { check(x.s.SetIdleTimeout(30 * time.Minute)) }).token()
		f.Tokens["invalidated"] = p.saved().Token()
		ask(p.route(nil, nil), request("GET", "/", f.Tokens["invalidated"]))
		ask(p.route(nil, nil), request("POST", "/", f.Tokens["invalidated"]))
		f.Tokens["other user"] = p.loggedIn("user-4").Token()
		p.serve(visit(f.Tokens["other user"]), logIn("user-5"))

		all := p.records()
		for _, key := range slices.Sorted(maps.Keys(all)) {
			r := all[key]
			r.Version, r.Expires, r.Due = 0, r.Expires.UTC(), r.Due.UTC()
			f.Records = append(f.Records, r)
		}
		file := must(os.OpenFile(*writeFixture, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
		must(file.Write(append(must(json.MarshalIndent(f, "", "\t")), '\n')))
		check(file.Close())
	})
}

// planted returns a fixture, and a process on a namespace that holds it.
func (at site) planted(name string) (fixture.Namespace, *process) {
	f, p := fixture.Read(at.t, name), at.start(encrypted(0, 1))
	for _, r := range f.Records {
		must(p.raw.Create(bg, r))
	}
	return f, p
}

func TestFixturesOpen(t *testing.T) {
	for _, name := range []string{fixture.Plain, fixture.Extended} {
		t.Run(name, func(t *testing.T) { testFixtureOpens(t, name) })
	}
}

func testFixtureOpens(t *testing.T, name string) {
	timed(t, func(t *testing.T, at site) {
		f, p := at.planted(name)
		load := func(name string) *Session { return p.load(f.Tokens[name]) }
		id := func(name string) string { return f.Tokens[name][:idSize] }

		equal(t, "anonymous", must(fixtureKey.Get(load("anonymous"))), fixtureValue)
		equal(t, "its time left", time.Until(load("anonymous").Info().Ends), 31*time.Minute)
		equal(t, "flash", must(notices.Take(bg, load("flash"))), []string{"one", "two"})
		s := load("logged in")
		info := s.Info()
		equal(t, "logged in", []any{s.User(), info.Addr, info.UserAgent, info.Persistent, time.Until(info.Ends)},
			[]any{"user-1", "192.0.2.1", "browser", true, 30 * day})
		equal(t, "barred", p.serve(visit(f.Tokens["barred"]), paint("blue")).status, http.StatusConflict)
		equal(t, "rotated", load("before rotation").ID(), load("rotated").ID())
		equal(t, "user list", ids(must(p.UserSessions(bg, "user-1"))), []string{id("logged in"), id("rotated")})
		equal(t, "cache entry", maybe(pages.Get(bg, load("cache"), "/a?b")), some("page"))
		rt := p.route(nil, nil)
		equal(t, "cached response", []any{ask(rt, visit(f.Tokens["cache"])).body, rt.runs.Load()}, []any{" #1", int64(0)})
		check(load("cache").Destroy(bg))
		for key := range p.records() {
			equal(t, "the cache index missed "+key, strings.Contains(key, id("cache")), false)
		}
		equal(t, "encrypted", load("encrypted").User()+must(colour.Get(load("encrypted"))), "user-3red")
		equal(t, "encrypted list", must(p.RevokeUser(bg, "user-3")), 1)
		admin := site{t, at.dsn + "?prefix=session:"}.start(Options{Cookie: Cookie{Name: "admin"}})
		equal(t, "another cookie's token opens", admin.opens(f.Tokens["other cookie"]), true)

		equal(t, "ended opens", p.opens(f.Tokens["ended"]), false)
		heard := hear(p)
		check(p.Cleanup(bg))
		equal(t, "ended", heard.take(), []string{id("ended") + " user-2 red revoked"})
		pass(2 * time.Minute)
		equal(t, "after the grace", []bool{p.opens(f.Tokens["before rotation"]), p.opens(f.Tokens["rotated"])}, []bool{false, true})
	})
}

func TestExtensionOpens(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		f, p := at.planted(fixture.Extended)
		shorter := at.start(Options{IdleTimeout: 10 * time.Minute})
		equal(t, "a default timeout", timeLeft(shorter.load(f.Tokens["anonymous"])).Truncate(10*time.Minute), 10*time.Minute)
		equal(t, "a session's own", timeLeft(shorter.load(f.Tokens["own idle timeout"])), 31*time.Minute)
		wantErr(t, "another cookie's session", errOf(p.Lookup(bg, f.Tokens["other cookie"][:idSize])), ErrNotFound)
		equal(t, "a token that another user's login barred", p.serve(visit(f.Tokens["other user"]), paint("blue")).status, http.StatusConflict)
		rt := p.route(nil, nil)
		ask(rt, request("GET", "/", f.Tokens["invalidated"]))
		equal(t, "an invalidated response is rendered", rt.runs.Load(), 1)
		pass(10 * time.Minute)
		equal(t, "the token for a client that missed a rotation", p.sees(p.serve(visit(f.Tokens["before rotation"]), readOnly).token()), "user-1/red")
	})
}

// A record with no extension does not say who chose its timeouts, or whose it is.
func TestRecordWithoutTheExtension(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		f, p := at.planted(fixture.Plain)
		shorter := at.start(Options{IdleTimeout: 20 * time.Minute})
		token := f.Tokens["anonymous"]
		equal(t, "time left after a load", timeLeft(shorter.load(token)), 31*time.Minute)
		equal(t, "time left after a login", timeLeft(p.load(shorter.serve(visit(token), logIn("user-9")).token())), 21*time.Minute)

		admin := site{t, at.dsn + "?prefix=session:"}.start(Options{Cookie: Cookie{Name: "admin"}, MaxUserSessions: 1})
		equal(t, "sessions that any cookie lists", len(must(admin.UserSessions(bg, "user-1"))), 2)
		p.load(f.Tokens["logged in"])
		p.load(f.Tokens["rotated"])
		p.settle()
		admin.loggedIn("user-1")
		equal(t, "revoked by another cookie, once they have been used", must(admin.RevokeUser(bg, "user-1")), 1)
		equal(t, "revoked by their own", must(p.RevokeUser(bg, "user-1")), 2)
	})
}

// FuzzStoredValue puts any bytes under each kind of key of a live session. They
// may be unreadable, but must never look like an outage, panic or hang.
func FuzzStoredValue(f *testing.F) {
	golden := fixture.Read(f, fixture.Extended)
	for i, r := range golden.Records {
		f.Add(uint8(i), r.Value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value []byte) {
		timed(t, func(t *testing.T, at site) {
			p := at.start(encrypted(1))
			for i, r := range golden.Records {
				if i == int(which)%len(golden.Records) {
					r.Value = value[:min(len(value), 1<<16)]
				}
				must(p.raw.Create(bg, r))
			}
			hear(p)
			pass(time.Minute)
			errs := []error{p.Cleanup(bg)}
			for _, name := range slices.Sorted(maps.Keys(golden.Tokens)) {
				s, err := p.Load(bg, golden.Tokens[name])
				if errs = append(errs, err); err == nil {
					_, _ = notices.Take(bg, s)
					_, _ = fixtureKey.Get(s)
					errs = append(errs, writings["Put"](s), s.Rotate(bg), s.Login(bg, "user-1"))
				}
			}
			for _, err := range append(errs, errOf(p.RevokeAll(bg))) {
				if err != nil && !table.Unreadable(err) && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrEnded) {
					t.Error(err)
				}
			}
			p.reports.take()
		})
	})
}
