package integration_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/wire"
)

func (p *process) storedTimeLeft(s *Session) time.Duration {
	return time.Until(must(p.Lookup(bg, s.ID())).Info().Ends)
}

func TestATouchIsStoredHoweverTheRequestGoes(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for name, use := range map[string]func(token string, stored func()){
			"a read": func(token string, stored func()) { p.serve(visit(token), readOnly); pass(0); stored() },
			"a slow handler": func(token string, stored func()) {
				p.serve(visit(token), func(exchange) { pass(time.Second); stored() })
			},
			"Load":            func(token string, stored func()) { p.load(token); pass(time.Second); stored() },
			"Load, and Close": func(token string, stored func()) { q := at.start(Options{}); q.load(token); check(q.Close()); stored() },
			"a panic": func(token string, stored func()) {
				defer func() { _ = recover(); pass(0); stored() }()
				p.serve(visit(token), func(exchange) { panic("in the handler") })
			},
			"a save that fails": func(token string, stored func()) {
				p.serve(visit(token), paint(strings.Repeat("x", 600<<10)))
				p.wantReport(ErrTooLarge)
				stored()
			},
		} {
			s := p.loggedIn("user-1")
			pass(10 * time.Minute)
			used := time.Now()
			use(s.Token(), func() { equal(t, "the end after "+name, p.storedTimeLeft(s)+time.Since(used), 31*time.Minute) })
		}
	})
}

func TestARequestSeesItsOwnTouch(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		pass(10 * time.Minute)
		p.serve(visit(s.Token()), func(x exchange) {
			equal(t, "time left", timeLeft(x.s), 31*time.Minute)
			equal(t, "on the devices page", timeLeft(must(p.UserSessions(x.ctx, "user-1"))[0]), 31*time.Minute)
		})
	})
}

func TestASessionNearItsEndIsTouchedFirst(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		pass(29 * time.Minute)
		p.serve(visit(s.Token()), func(exchange) { equal(t, "time left", p.storedTimeLeft(s), 31*time.Minute) })
	})
}

func TestOwedWritesOutlastAnOutage(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s, out := p.loggedIn("user-1"), p.loggedIn("user-2")
		pass(10 * time.Minute)
		p.around(func(c call, do func() error) error {
			if inBackground(c) {
				return errOutage
			}
			return do()
		})
		p.serve(visit(s.Token()), readOnly)
		p.serve(visit(out.Token()), logOut)
		pass(15 * time.Minute)
		equal(t, "reports", len(p.reports.take()), 2)
		p.around(nil)
		pass(time.Minute)
		equal(t, "time left", p.storedTimeLeft(s), 15*time.Minute)
		equal(t, "the list of the user who logged out is stored", p.has(wire.UserListKey("user-2")), false)
	})
}

func TestCloseGivesUpOnAStalledStore(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		tokens := make([]string, 1000)
		for i := range tokens {
			tokens[i] = p.saved().Token()
		}
		pass(2 * time.Minute)
		for _, token := range tokens {
			p.load(token)
		}
		p.around(stallAll)
		start := time.Now()
		check(p.Close())
		atMost(t, "seconds", int(time.Since(start).Seconds()), 6)
		equal(t, "it says what it dropped", strings.Contains(fmt.Sprint(p.reports.take()), "1000 that were owed are dropped"), true)
	})
}

// With the background stalled, requests take its work on themselves, and nothing is dropped.
func TestBackgroundWorkIsBounded(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		all := make([]*Session, 9000)
		for i := range all {
			all[i] = p.saved()
		}
		pass(2 * time.Minute)
		var inline atomic.Int64
		release, before := make(chan struct{}), runtime.NumGoroutine()
		p.around(func(c call, do func() error) error {
			if inBackground(c) {
				<-release
			} else if c.writes() {
				inline.Add(1)
			}
			return do()
		})
		for _, s := range all {
			p.serve(visit(s.Token()), readOnly)
		}
		atMost(t, "goroutines", runtime.NumGoroutine()-before, 300)
		equal(t, "touches that requests made", inline.Load(), 9000-8192)
		close(release)
		p.settle()
		for _, s := range all {
			equal(t, "time left", p.storedTimeLeft(s), 31*time.Minute)
		}
	})
}

func TestALogoutFreesItsPlaceBeforeItIsUnlisted(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{MaxUserSessions: 2})
		phone, laptop := a.loggedIn("user-1"), a.loggedIn("user-1")
		a.waits(func() {
			a.serve(visit(laptop.Token()), logOut)
			b.loggedIn("user-1")
		})
		equal(t, "the phone opens", b.opens(phone.Token()), true)
	})
}

// Only damage, or a copy that merges two stores, takes a list from a store that keeps its records.
func TestADamagedListEndsItsSessions(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{IdleTimeout: 30 * day})
		for name, use := range map[string]func(exchange){"reads": readOnly, "writes": paint("green")} {
			s := p.loggedIn("user-1")
			check(p.raw.Delete(bg, wire.UserListKey("user-1"), 0))
			for range 60 {
				pass(time.Minute)
				p.serve(visit(s.Token()), use)
			}
			pass(0)
			equal(t, "alive after an hour of "+name, p.lives(s.ID()), false)
		}
	})
}

func TestATouchIsStoredInTheLastMomentsAfterAnOutage(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		for _, outage := range []time.Duration{65 * time.Second, 118 * time.Second} {
			p := at.start(Options{})
			s := p.loggedIn("user-1")
			pass(28*time.Minute + 58*time.Second)
			p.serve(visit(s.Token()), func(exchange) { p.around(refuseAll) })
			pass(outage)
			p.around(nil)
			pass(2 * time.Minute)
			equal(t, fmt.Sprint("alive after an outage of ", outage), p.lives(s.ID()), true)
			p.reports.take()
		}
	})
}

func TestALoginThatFailsAcrossARevocationCanBeRevoked(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p, q := at.pair(Options{})
		var bound atomic.Bool
		p.around(func(c call, do func() error) error {
			switch listing := c.key == wire.UserListKey("user-1"); {
			case c.op == "Create" && !listing:
				must(q.RevokeUser(bg, "user-1"))
				bound.Store(true)
			case bound.Load() && listing:
				return errOutage
			}
			return do()
		})
		token := p.serve(visit(), func(x exchange) { _ = x.s.Login(x.ctx, "user-1") }).token()
		p.around(nil)
		p.reports.take()
		equal(t, "revoked", must(q.RevokeUser(bg, "user-1")), 1)
		equal(t, "it opens", p.opens(token), false)
	})
}

func TestABodyThatComesLateIsUse(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		pass(58 * time.Second)
		body, sender := io.Pipe()
		time.AfterFunc(58*time.Second, func() {
			must(sender.Write([]byte("x")))
			check(sender.Close())
		})
		r := visit(s.Token())
		r.Method, r.Body = http.MethodPost, body
		p.serve(r, func(x exchange) { must(io.ReadAll(x.r.Body)) })
		pass(30 * time.Minute)
		equal(t, "alive", p.lives(s.ID()), true)
	})
}
