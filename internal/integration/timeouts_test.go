package integration_test

import (
	"net/http"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

const day = 24 * time.Hour

func TestIdleTimeoutIsNeverEarlyAndBarelyLate(t *testing.T) {
	for _, idle := range []time.Duration{200 * ms, 10 * time.Second, 30 * time.Minute, 40 * day} {
		late := min(idle/20, time.Minute)
		for _, lastUse := range []time.Duration{0, ms, late - ms, late, idle / 2, idle} {
			for _, user := range []string{"", "user-1"} {
				timed(t, func(t *testing.T, at site) {
					p := at.start(Options{IdleTimeout: idle, ListenersElsewhere: lastUse == late})
					s := p.saved()
					if user != "" {
						s = p.loggedIn(user)
					}
					pass(lastUse)
					p.load(s.Token())
					pass(idle)
					if !p.lives(s.ID()) {
						t.Errorf("an idle timeout of %v ended early after a use at %v", idle, lastUse)
					}
					pass(late)
					if p.opens(s.Token()) {
						t.Errorf("an idle timeout of %v was over %v late after a use at %v", idle, late, lastUse)
					}
				})
			}
		}
	}
}

func TestTouchesAreThrottled(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		tenMinutes := func(p *process, token string) cost {
			return p.cost(func() {
				for range 600 {
					pass(time.Second)
					p.serve(visit(token), readOnly)
				}
			})
		}
		equal(t, "cost of an anonymous session", tenMinutes(p, p.saved().Token()), cost{600, 10})
		equal(t, "cost of a user's", tenMinutes(p, p.loggedIn("user-1").Token()), cost{600, 10})
		equal(t, "cost with a look each minute", tenMinutes(at.evicting(Options{}), p.loggedIn("user-1").Token()), cost{610, 10})
	})
}

func TestLifetimeEndsABusySession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		busy := func(s *Session, d time.Duration) {
			for ; d > 0; d -= 20 * time.Minute {
				pass(min(d, 20*time.Minute))
				p.load(s.Token())
			}
		}
		s := p.saved()
		busy(s, 10*time.Hour)
		check(s.Login(bg, "user-1")) // This starts the lifetime again, and a rotation does not.
		busy(s, 10*time.Hour)
		check(s.Rotate(bg))
		busy(s, 14*time.Hour-ms)
		pass(ms)
		equal(t, "opens", p.opens(s.Token()), false)
		wantErr(t, "Save", writings["Save"](s), ErrEnded)
	})
}

func TestListingAndPollingDoNotExtend(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Passive: func(r *http.Request) bool { return r.URL.Path == "/" }})
		s := p.loggedIn("user-1")
		for range 30 {
			pass(time.Minute)
			equal(t, "listed", len(must(p.List(bg)))+len(must(p.UserSessions(bg, "user-1"))), 2)
			check(writings["Save"](must(p.Lookup(bg, s.ID()))))
			equal(t, "status of a poll", p.serve(visit(s.Token()), paint("green")).status, http.StatusOK)
		}
		pass(time.Minute)
		equal(t, "alive", p.lives(s.ID()), false)
	})
}

func TestSlowTouchNeverMovesExpiryBack(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		eachGap(func(n int) bool {
			s := a.saved()
			pass(5 * time.Minute)
			more := a.interleave(n, func() { a.load(s.Token()) }, func() { pass(5 * time.Minute); b.load(s.Token()); b.settle() })
			a.reports.take() // The touch that was held up has timed out.
			equal(t, "time left", time.Until(must(a.Lookup(bg, s.ID())).Info().Ends), 31*time.Minute)
			return more
		})
	})
}

func TestStaleViewDoesNotEndASessionInUse(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{ListenersElsewhere: true})
		slow := a.loggedIn("user-1")
		for range 9 {
			pass(20 * time.Minute)
			b.load(slow.Token())
		}
		check(writings["Save"](slow))
		equal(t, "colour", must(colour.Get(b.load(slow.Token()))), "blue")
	})
}

func TestTimeoutsOfOneSession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for name, c := range map[string]struct {
			set  func(*Session) error
			left time.Duration // 0: for ever
		}{
			"short idle":                     {func(s *Session) error { return s.SetIdleTimeout(20 * time.Second) }, 21 * time.Second},
			"idle past the default lifetime": {func(s *Session) error { return s.SetIdleTimeout(7 * day) }, 7*day + time.Minute},
			"no idle timeout":                {func(s *Session) error { return s.SetIdleTimeout(Never) }, 0},
			"short lifetime":                 {func(s *Session) error { return s.SetLifetime(15 * time.Minute) }, 5 * time.Minute},
			"remember":                       {func(s *Session) error { return s.Remember(30 * day) }, 30*day - 10*time.Minute},
		} {
			s := p.loggedIn(name)
			pass(10 * time.Minute)
			check(c.set(s))
			check(s.Rotate(bg))
			if c.left == 0 {
				pass(3650 * day)
			} else {
				pass(c.left - ms)
			}
			equal(t, name+": listed just before its end", ids(must(p.UserSessions(bg, name))), []string{s.ID()})
			pass(ms)
			equal(t, name+": opens", p.opens(s.Token()), c.left == 0)
		}

		s := p.saved()
		for _, d := range []time.Duration{-time.Hour, 0, 3600} {
			wantText(t, s.SetIdleTimeout(d), "a millisecond or more")
			wantText(t, s.SetLifetime(d), "a millisecond or more")
			wantText(t, s.Remember(d), "a millisecond or more")
		}
	})
}

func TestRememberMeSurvivesRotation(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		res := a.serve(visit(), logIn("user-1"))
		equal(t, "Max-Age of an ordinary session", res.cookie(cookieName).MaxAge, 0)
		for _, op := range []func(exchange){func(x exchange) { check(x.s.Remember(60 * day)) }, rotate} {
			res = b.serve(visit(res.token()), op)
			equal(t, "days of Max-Age", (time.Duration(res.cookie(cookieName).MaxAge) * time.Second).Round(day), 60*day)
			info := a.load(res.token()).Info()
			equal(t, "days left", time.Until(info.Ends).Round(day), 60*day)
			equal(t, "Persistent", info.Persistent, true)
		}
		res = a.serve(visit(), func(x exchange) { check(x.s.Remember(Never)) })
		equal(t, "Max-Age with no end", time.Duration(res.cookie(cookieName).MaxAge)*time.Second, 400*day)
	})
}

func TestOddLifetimes(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{IdleTimeout: Never})
		lasting := func(d time.Duration) *Session {
			s := a.NewSession()
			check(s.SetLifetime(d))
			check(s.Save(bg))
			return s
		}
		for _, d := range []time.Duration{31 * day, 20 * 365 * day, 250 * 365 * day, Never} {
			s := lasting(d)
			check(s.Login(bg, "user-1"))
			info := b.load(s.Token()).Info()
			if d == Never {
				equal(t, "no end", info.Ends.IsZero(), true)
			} else {
				equal(t, "lifetime", info.Ends.Sub(info.Created), d)
			}
			equal(t, "the record's expiry", must(b.raw.Get(bg, s.ID())).Expires.Equal(info.Ends), true)
		}

		past := lasting(time.Hour)
		time.Sleep(3 * ms)
		check(past.SetLifetime(ms))
		check(past.Save(bg))
		equal(t, "a lifetime that has run out opens", b.opens(past.Token()), false)

		brief := lasting(400 * ms)
		if !b.opens(brief.Token()) && time.Now().Before(brief.Info().Ends) {
			t.Error("a lifetime under a second was gone at once")
		}
		time.Sleep(time.Until(brief.Info().Ends))
		equal(t, "a lifetime under a second is stored afterwards", b.has(brief.ID()), false)
	})
}
