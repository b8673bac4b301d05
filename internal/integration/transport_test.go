package integration_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/httpheader"

	. "github.com/sojourn/sojourn"
)

func withHeader(r *http.Request, name, value string) *http.Request {
	r.Header.Set(name, value)
	return r
}

func TestTokensInHeaders(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		for _, c := range []struct{ header, scheme, reply string }{
			{"authorization", "bearer ", "X-Session-Token"},
			{"X-Api-Token", "", "X-Api-Token"},
		} {
			a, b := at.pair(Options{Header: c.header, Cookie: Cookie{Disabled: true}})
			with := func(token string) *http.Request { return withHeader(visit(), c.header, c.scheme+token) }
			res := a.serve(visit(), logIn("user-1"))
			token := res.header.Get(c.reply)
			equal(t, "cookies", res.cookies(), nil)
			equal(t, "Vary", res.header["Vary"], []string{http.CanonicalHeaderKey(c.header)})
			equal(t, "Cache-Control", res.header.Get("Cache-Control"), "private, no-store")

			b.serve(visit(token), func(x exchange) { equal(t, "user by a disabled cookie", x.s.User(), "") })
			res = b.serve(with(token), func(x exchange) { equal(t, "user", x.s.User(), "user-1") })
			equal(t, "token of a plain answer", res.header[c.reply], nil)
			token = b.serve(with(token), rotate).header.Get(c.reply)
			equal(t, "user after a rotation", a.load(token).User(), "user-1")
			equal(t, "token of a logout", a.serve(with(token), logOut).header[c.reply], []string{""})
			equal(t, "opens", b.opens(token), false)
		}
	})
}

func TestHeaderBesideTheCookie(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Header: "Authorization"})
		byCookie, byHeader := p.loggedIn("cookie").Token(), p.loggedIn("header").Token()
		for name, c := range map[string]struct {
			r              *http.Request
			user           string
			cookie, header bool // where the new token goes
		}{
			"cookie":                  {visit(byCookie), "cookie", true, false},
			"both":                    {withHeader(visit(byCookie), "Authorization", "Bearer "+byHeader), "header", false, true},
			"dead bearer and cookie":  {withHeader(visit(byCookie), "Authorization", "Bearer "+newToken(newID())), "", false, true},
			"another scheme":          {withHeader(visit(p.loggedIn("basic").Token()), "Authorization", "Basic "+byHeader), "basic", true, false},
			"another kind of bearer":  {withHeader(visit(p.loggedIn("jwt").Token()), "Authorization", "Bearer a.b.c"), "jwt", true, false},
			"new browser":             {withHeader(visit(), "Sec-Fetch-Site", "same-origin"), "", true, false},
			"new client of some kind": {visit(), "", true, true},
		} {
			if name == "both" || name == "dead bearer and cookie" {
				c.r.Header["Cookie"] = visit(p.loggedIn("cookie").Token()).Header["Cookie"]
			}
			res := p.serve(c.r, func(x exchange) {
				equal(t, name+": user", x.s.User(), c.user)
				paint("blue")(x)
				rotate(x)
			})
			equal(t, name+": cookie and header", []bool{res.cookies() != nil, res.header["X-Session-Token"] != nil}, []bool{c.cookie, c.header})
			equal(t, name+": Vary", res.header["Vary"], []string{"Cookie", "Authorization"})
		}
	})
}

func TestNoSharedCacheMayStoreACookie(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		public := func(op func(exchange)) server {
			return listen(t, major, p.handler(func(x exchange) {
				for _, name := range []string{"Cache-Control", "CDN-Cache-Control", "Surrogate-Control"} {
					x.w.Header().Set(name, "public, max-age=600")
				}
				op(x)
			}))
		}
		token := ""
		for _, op := range []func(exchange){paint("red"), rotate, logIn("user-1"), logOut} {
			res := public(op).get(token, nil)
			token = res.token()
			equal(t, "Cache-Control", res.header["Cache-Control"], []string{"private, no-store"})
			equal(t, "orders for CDNs", res.header.Get("CDN-Cache-Control")+res.header.Get("Surrogate-Control"), "")
		}
		equal(t, "Cache-Control with no cookie", public(readOnly).get("", nil).header.Get("Cache-Control"), "public, max-age=600")
	})
}

func TestVaryGainsCookie(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		for had, want := range map[string]string{
			"": "Cookie", "Origin|Accept": "Origin|Accept|Cookie", "Origin, cookie": "Origin, cookie", "*": "*", "X-Cookie": "X-Cookie|Cookie",
		} {
			res := listen(t, major, p.handler(func(x exchange) {
				if had != "" {
					x.w.Header()["Vary"] = strings.Split(had, "|")
				}
			})).get("", nil)
			equal(t, "Vary", strings.Join(res.header["Vary"], "|"), want)
		}
	})
}

func FuzzRequestHeaders(f *testing.F) {
	f.Add("Bearer "+goodToken, "", "Origin")
	f.Add("bearer", cookieName+"="+goodToken, ",, *")
	f.Add("Basic \x00", "a", "")
	m := must(Open(bg, "memory://", &Options{Header: "Authorization", IdleTimeout: 1000 * ms, CleanupInterval: 1000 * ms}))
	f.Cleanup(func() { check(m.Close()) })
	f.Fuzz(func(t *testing.T, credential, cookie, vary string) {
		r := withHeader(withHeader(visit(), "Authorization", credential), "Cookie", cookie)
		var token string
		res := ask(m.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s := must(m.Session(r.Context()))
			equal(t, "the session that made-up headers open", s.ID(), "")
			w.Header().Set("Vary", vary)
			must(counter.Update(r.Context(), s, increment))
			token = s.Token()
		})), r)
		equal(t, "status", res.status, http.StatusOK)
		equal(t, "the token is sent", res.header.Get("X-Session-Token") == token || res.token() == token, true)
		equal(t, "the id is the client's", strings.Contains(credential+cookie, token[:idSize]), false)
		equal(t, "varies by cookie", slices.ContainsFunc(slices.Collect(httpheader.Items(res.header["Vary"])), func(name string) bool {
			return name == "*" || strings.EqualFold(name, "Cookie")
		}) && res.header["Vary"][0] == vary, true)
	})
}
