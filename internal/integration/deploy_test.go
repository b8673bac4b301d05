package integration_test

import (
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

// timeLeft returns how long a session has, to the minute, if it is not used again.
func timeLeft(s *Session) time.Duration { return time.Until(s.Info().Ends).Round(time.Minute) }

func TestShorterTimeoutsApplyAtTheNextLoad(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		before := at.start(Options{IdleTimeout: 10 * time.Hour, Lifetime: 100 * time.Hour})
		for name, c := range map[string]struct {
			after  *process
			choose func(*Session) error
			left   time.Duration
		}{
			"idle timeout":          {at.start(Options{IdleTimeout: time.Hour}), nil, 61 * time.Minute},
			"lifetime":              {at.start(Options{Lifetime: 2 * time.Hour}), nil, 2 * time.Hour},
			"none stated":           {at.start(Options{}), nil, 601 * time.Minute},
			"a longer one":          {at.start(Options{IdleTimeout: 20 * time.Hour}), nil, 601 * time.Minute},
			"its own idle timeout":  {at.start(Options{IdleTimeout: time.Hour}), func(s *Session) error { return s.SetIdleTimeout(10 * time.Hour) }, 601 * time.Minute},
			"only its own lifetime": {at.start(Options{IdleTimeout: time.Hour}), func(s *Session) error { return s.SetLifetime(50 * time.Hour) }, 61 * time.Minute},
			"remembered":            {at.start(Options{IdleTimeout: time.Hour, Lifetime: time.Hour}), func(s *Session) error { return s.Remember(day) }, day},
		} {
			s := before.loggedIn(name)
			if c.choose != nil {
				check(c.choose(s))
				check(s.Save(bg))
			}
			equal(t, name+": writes of a look-up", c.after.cost(func() { must(c.after.Lookup(bg, s.ID())) }).writes, 0)
			c.after.serve(visit(s.Token()), readOnly)
			equal(t, name+": time left, back on the old options", timeLeft(before.load(s.Token())), c.left)
			equal(t, name+": cost of the next load", c.after.cost(func() { c.after.load(s.Token()) }), cost{reads: 1})
		}
	})
}

func TestShorterTimeoutEndsASessionThatIsPastItAndNoOther(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		before := at.start(Options{IdleTimeout: Never})
		after := site{t, at.dsn + "?ttl=300"}.start(Options{Lifetime: time.Hour})
		heard := hear(before)
		old := before.loggedIn("user-1")
		pass(time.Hour)
		before.load(old.Token())
		idle := before.loggedIn("user-2")
		pass(2 * time.Minute)
		active := before.loggedIn("user-3")
		pass(time.Minute - ms)
		before.load(active.Token()) // Too soon to be written down.
		pass(5 * time.Minute)

		equal(t, "opens", []bool{after.opens(old.Token()), after.opens(idle.Token()), after.opens(active.Token())}, []bool{false, false, true})
		equal(t, "opens on the old options", before.opens(old.Token()) || before.opens(idle.Token()), false)
		check(before.Cleanup(bg))
		equal(t, "ends", sorted(heard.take()), sorted([]string{old.ID() + " user-1 red lifetime", idle.ID() + " user-2 red idle"}))
	})
}

func TestLoginStartsFromTheDefaults(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		remember := func(x exchange) { check(x.s.Remember(30 * day)) }
		login := logIn("user-1")
		for name, c := range map[string]struct {
			earlier, now func(exchange)
			left         time.Duration
		}{
			"the box unticked":      {func(x exchange) { login(x); remember(x) }, login, 31 * time.Minute},
			"after a second factor": {func(x exchange) { check(x.s.SetLifetime(5 * time.Minute)) }, login, 31 * time.Minute},
			"set before":            {paint("red"), func(x exchange) { remember(x); login(x) }, 30 * day},
			"set and saved before":  {paint("red"), func(x exchange) { remember(x); check(x.s.Save(x.ctx)); login(x) }, 30 * day},
			"set after":             {login, func(x exchange) { login(x); remember(x) }, 30 * day},
			"set before a logout":   {login, func(x exchange) { remember(x); logOut(x); login(x) }, 31 * time.Minute},
		} {
			res := b.serve(visit(a.serve(visit(), c.earlier).token()), c.now)
			equal(t, name+": time left", timeLeft(a.load(res.token())), c.left)
			equal(t, name+": the cookie outlasts the browser", res.cookie(cookieName).MaxAge > 0, c.left == 30*day)
		}
	})
}

func TestLifetimeThatASessionChoseDoesNotGiveWay(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.serve(visit(), func(x exchange) { check(x.s.SetLifetime(day)) }).token()
		p.serve(visit(token), func(x exchange) { check(x.s.SetIdleTimeout(7 * day)) })
		equal(t, "time left", timeLeft(p.load(token)), day)
	})
}

func TestShorterIdleTimeoutBringsTheDefaultLifetimeBack(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		token := at.start(Options{IdleTimeout: 30 * day}).loggedIn("user-1").Token()
		after := at.start(Options{IdleTimeout: 20 * time.Hour})
		pass(15 * time.Hour)
		equal(t, "time left", timeLeft(after.load(token)), 9*time.Hour)
	})
}
