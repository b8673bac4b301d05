package integration_test

import (
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

func TestLostListEndsItsSessionsWithinAMinute(t *testing.T) {
	for name, use := range map[string]func(*process, *Session) bool{
		"Load": func(p *process, s *Session) bool { return p.opens(s.Token()) },
		"Save": func(_ *process, s *Session) bool { return s.Save(bg) == nil },
	} {
		for _, idle := range []time.Duration{10 * time.Minute, Never} {
			timed(t, func(t *testing.T, at site) {
				p := at.evicting(Options{IdleTimeout: idle})
				heard := hear(p)
				s := p.loggedIn("user-1")
				check(p.raw.Delete(bg, wire.UserListKey("user-1"), 0))
				equal(t, "revoked", must(p.RevokeUser(bg, "user-1")), 0)
				fresh := p.loggedIn("user-1")
				pass(time.Minute - ms)
				equal(t, name+" works within the minute", use(p, s), true)
				pass(ms)
				equal(t, name+" works after it", use(p, s), false)
				equal(t, "a later login opens", p.opens(fresh.Token()), true)
				check(p.Cleanup(bg))
				equal(t, "ends", heard.take(), []string{s.ID() + " user-1 red revoked"})
			})
		}
	}
}

func TestListOutlivesItsSessions(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Lifetime: Never})
		s := p.loggedIn("user-1")
		for range 200 {
			pass(31*time.Minute - ms)
			equal(t, "listed just before its end", len(must(p.UserSessions(bg, "user-1"))), 1)
			p.load(s.Token())
		}
	})
}

func TestListsAndIndexesEmptyThemselves(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		regular := p.loggedIn("user-1")
		for range 2000 {
			pass(40 * time.Second)
			check(pages.Put(bg, p.loggedIn("user-1"), "/", "home", 0))
			p.load(regular.Token())
		}
		atMost(t, "bytes of the list after 2,000 logins", len(p.records()[wire.UserListKey("user-1")].Value), 100*44)
		pass(day)
		equal(t, "records, with no cleaner", len(p.records()), 0)
	})
}
