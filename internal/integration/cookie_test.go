package integration_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/sojourn/sojourn"
)

func TestCookieAttributes(t *testing.T) {
	for want, c := range map[string]Cookie{
		"__Host-session=T; Path=/; HttpOnly; Secure; SameSite=Lax":                  {},
		"session=T; Path=/; HttpOnly; SameSite=Lax":                                 {Insecure: true},
		"session=T; Path=/app; Domain=shop.example; HttpOnly; Secure; SameSite=Lax": {Path: "/app", Domain: "shop.example"},
		"GT=T; Path=/; Secure; SameSite=Strict":                                     {Name: "GT", ScriptAccess: true, SameSite: http.SameSiteStrictMode},
		"__Host-session=T; Path=/; HttpOnly; Secure; SameSite=None; Partitioned":    {SameSite: http.SameSiteNoneMode, Partitioned: true},
		"__Host-session=T; Path=/; Max-Age=86400; HttpOnly; Secure; SameSite=Lax":   {Persistent: true},
	} {
		timed(t, func(t *testing.T, at site) {
			p := at.start(Options{Cookie: c})
			name, _, _ := strings.Cut(want, "=")
			r := visit()
			if !c.Insecure { // Secure comes from the options, whatever the request says.
				r.TLS = nil
				r.Header.Set("X-Forwarded-Proto", "http")
			}
			res := p.serve(r, paint("red"))
			set := res.cookie(name)
			equal(t, "cookie", strings.Replace(res.cookies()[0], set.Value, "T", 1), want)

			r.AddCookie(&http.Cookie{Name: name, Value: set.Value})
			cleared := p.serve(r, logOut).cookie(name)
			equal(t, "opens", p.opens(set.Value), false)
			set.Value, set.MaxAge, set.Raw, cleared.Raw = "", -1, "", ""
			equal(t, "the clearing cookie", cleared, set)
		})
	}
}

func TestOneSessionCookieBesideTheApplications(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		var last string
		res := listen(t, major, p.handler(func(x exchange) {
			http.SetCookie(x.w, &http.Cookie{Name: "theme", Value: "dark"})
			paint("red")(x)
			check(x.s.Save(x.ctx))
			logOut(x)
			paint("blue")(x)
			check(x.s.Save(x.ctx))
			rotate(x)
			check(x.s.Save(x.ctx))
			http.SetCookie(x.w, &http.Cookie{Name: "lang", Value: "en"})
			last = x.s.Token()
		})).get("", nil)
		equal(t, "the application's cookies", res.cookies()[:2], []string{"theme=dark", "lang=en"})
		equal(t, "token", res.token(), last)
		equal(t, "cookies of a later write", p.serve(visit(last), paint("green")).cookies(), nil)
	})
}

func TestValidCookieIsFoundAmongOthers(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{ListenersElsewhere: true})
		timedOut := p.saved().Token()
		pass(day / 2)
		ended, junk, replaced, good := p.saved().Token(), p.saved(), p.saved().Token(), p.loggedIn("user-1").Token()
		must(p.Invalidate(bg, ended))
		p.plant(junk.ID(), nil)
		p.serve(visit(replaced), logIn("user-2"))
		others := []string{"malformed", timedOut, ended, junk.Token(), replaced, newToken(good[:idSize])}
		for i := range len(others) + 1 {
			res := p.serve(visit(slices.Insert(slices.Clone(others), i, good)...), func(x exchange) {
				equal(t, "user", x.s.User(), "user-1")
				paint("blue")(x)
			})
			equal(t, "status and cookies", []any{res.status, len(res.cookies())}, []any{200, 0})
		}
		p.wantReport(ErrCorrupt)

		for _, lines := range [][]string{
			{`a="b; json={"x": 1}; ` + cookieName + "=" + good},
			{"a=b", cookieName + `="` + good + `"`},
			{strings.Repeat(cookieName+"="+ended+"; "+cookieName+"=x;", 100) + cookieName + "=" + good},
		} {
			r := visit()
			r.Header["Cookie"] = lines
			p.serve(r, func(x exchange) { equal(t, "user", x.s.User(), "user-1") })
		}

		var many []string
		for range 100 {
			many = append(many, newToken(newID()))
		}
		equal(t, "cost of 100 cookies", p.cost(func() { p.serve(visit(many...), readOnly) }), cost{reads: 8})
	})
}
