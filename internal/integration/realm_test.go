package integration_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/store"
)

// Every target's DSN has a prefix, so these Managers share a namespace.
func TestCookiesKeepApartInOneNamespace(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		shop := at.start(Options{MaxUserSessions: 2})
		admin := at.start(Options{MaxUserSessions: 2, Cookie: Cookie{Name: "admin"}})
		for _, pair := range [][2]*process{{shop, admin}, {admin, shop}} {
			own, other := pair[0], pair[1]
			theirs := []*Session{other.loggedIn("1"), other.loggedIn("1")}
			anonymous := other.saved()
			own.loggedIn("1")
			mine := []*Session{own.loggedIn("1"), own.loggedIn("1")}

			equal(t, "UserSessions", ids(must(own.UserSessions(bg, "1"))), ids(mine))
			equal(t, "List", sorted(ids(must(own.List(bg)))), sorted(ids(mine)))
			equal(t, "Count", must(own.Count(bg)), 2)
			wantErr(t, "Lookup", errOf(own.Lookup(bg, anonymous.ID())), ErrNotFound)
			equal(t, "Revoke", must(own.Revoke(bg, theirs[0].ID())) || must(own.RevokeUserSession(bg, "1", theirs[0].ID())), false)
			equal(t, "RevokeOthers", must(mine[0].RevokeOthers(bg)), 1)
			equal(t, "RevokeUser", must(own.RevokeUser(bg, "1")), 1)
			own.loggedIn("1")
			equal(t, "RevokeAll", must(own.RevokeAll(bg)), 1)

			equal(t, "the other's sessions", ids(must(other.UserSessions(bg, "1"))), ids(theirs))
			equal(t, "the other's RevokeAll", must(other.RevokeAll(bg)), 3)
		}

		shopHeard, adminHeard := hear(shop), hear(admin)
		s, a := shop.loggedIn("1"), admin.loggedIn("1")
		want := [][]string{{s.ID() + " 1 red logout"}, {a.ID() + " 1 red logout"}}
		check(s.Destroy(bg))
		check(a.Destroy(bg))
		check(shop.Cleanup(bg))
		check(admin.Cleanup(bg))
		equal(t, "heard", [][]string{shopHeard.take(), adminHeard.take()}, want)
	})
}

func TestCookiesKeepApartOnOneBackendsNew(t *testing.T) {
	timed(t, func(t *testing.T, _ site) {
		st := memory.New()
		var all []*Session
		for _, name := range []string{"", "admin"} {
			m := must(New(st, &Options{MaxUserSessions: 1, Cookie: Cookie{Name: name}}))
			defer m.Close()
			s := m.NewSession()
			check(s.Login(bg, "1"))
			all = append(all, s)
		}
		pass(2 * time.Minute) // Each looks for itself in the list.
		for _, s := range all {
			check(s.Save(bg))
		}
	})
}

// embedding is a wrapper that does nothing.
type embedding struct{ store.Store }

func TestNamespaceOfANamedCookie(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		landsIn := func(m *Manager, prefix string) {
			defer m.Close()
			s, named := m.NewSession(), must(store.Open(bg, at.dsn+"?prefix="+prefix))
			defer named.Close()
			check(s.Save(bg))
			must(named.Get(bg, s.ID()))
		}
		for _, c := range []struct{ name, query, prefix string }{
			{"", "", "session:"}, {"session", "", "session:"}, {"GT", "", "GT:"}, {"__Host-GT", "", "GT:"}, {"__Secure-GT", "", "GT:"},
			{"a+b", "", "a%2Bb:"}, {"GT", "?prefix=own:", "own:"}, {"GT", "?prefix=session:", "session:"},
		} {
			o := &Options{Cookie: Cookie{Name: c.name}}
			keep := must(store.Open(bg, at.dsn+"?prefix="+c.prefix)) // A named memory store lasts while it is open.
			defer keep.Close()
			landsIn(must(Open(bg, at.dsn+c.query, o)), c.prefix)

			st := must(store.Open(bg, at.dsn+c.query))
			defer st.Close()
			if c.query != "" || c.prefix == "session:" {
				landsIn(must(New(st, o)), c.prefix)
				landsIn(must(New(embedding{st}, o)), c.prefix)
				continue
			}
			_, err := New(st, o)
			equal(t, "the error names the prefix to write", err != nil && strings.Contains(err.Error(), "add prefix="+c.prefix+" "), true)
			landsIn(must(New(embedding{st}, o)), "session:")
		}
	})
}
