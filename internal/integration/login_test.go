package integration_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func TestRotate(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		s := a.loggedIn("user-1")
		old, id := s.Token(), s.ID()
		check(shade.Set(s, "dark"))
		check(s.Rotate(bg))
		equal(t, "the token is new", s.Token() != old, true)
		now := b.load(s.Token())
		equal(t, "id, user and keys", []any{now.ID(), now.User(), now.Keys()}, []any{id, "user-1", []string{"colour", "shade"}})

		late := b.load(old)
		equal(t, "writes of a Rotate with a superseded token", b.cost(func() { check(late.Rotate(bg)) }).writes, 0)
		equal(t, "its token", late.Token(), old)
		wantText(t, must(b.Lookup(bg, id)).Rotate(bg), "not opened by its token")
	})
}

func TestRotationGrace(t *testing.T) {
	for name, c := range map[string]struct{ firstUse, lapses time.Duration }{
		"from the first use": {time.Minute, 90 * time.Second},
		"used at once":       {0, 30 * time.Second},
		"used much later":    {20 * time.Minute, 20*time.Minute + 30*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, at site) {
				a, b := at.pair(Options{})
				s := a.saved()
				old := s.Token()
				slow := b.load(old)
				check(s.Rotate(bg))
				pass(c.firstUse)
				b.load(s.Token())
				pass(c.lapses - c.firstUse - ms)
				equal(t, "the old token opens just before", b.opens(old), true)
				pass(ms)
				equal(t, "the old token opens", b.opens(old), false)
				equal(t, "the old token invalidates", must(b.Invalidate(bg, old)), false)

				check(shade.Set(slow, "uploaded"))
				check(slow.Save(bg))
				equal(t, "a slow request's write", must(shade.Get(a.load(s.Token()))), "uploaded")
			})
		})
	}
}

func TestConstantRotationKeepsTheRecordSmall(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		for range 200 {
			previous := token
			token = p.serve(visit(token), rotate).token()
			equal(t, "the previous token opens", p.opens(previous), true)
		}
		atMost(t, "bytes", len(p.records()[token[:idSize]].Value), 600)
	})
}

func TestLoginCutsOffTheOldToken(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, was := range []string{"", "user-1", "user-2"} {
			s := a.saved()
			if was != "" {
				check(s.Login(bg, was))
			}
			older := s.Token()
			check(s.Rotate(bg))
			old, id := s.Token(), s.ID()
			inFlight := b.loadMany(old, 5)
			token := a.serve(visit(old), logIn("user-1")).token()

			equal(t, "an old token opens", b.opens(old) || b.opens(older), false)
			equal(t, "the old token invalidates", must(b.Invalidate(bg, old)), false)
			check(colour.Set(inFlight[0], "blue"))
			wantErr(t, "Save", inFlight[0].Save(bg), ErrEnded)
			wantErr(t, "Update", errOf(counter.Update(bg, inFlight[1], increment)), ErrEnded)
			wantErr(t, "Rotate", inFlight[2].Rotate(bg), ErrEnded)
			wantErr(t, "Destroy", inFlight[3].Destroy(bg), ErrEnded)
			wantErr(t, "RevokeOthers", errOf(inFlight[4].RevokeOthers(bg)), ErrEnded)

			res := b.serve(visit(old), func(x exchange) {
				equal(t, "what the old token sees", x.s.User()+must(colour.Get(x.s)), "")
				check(colour.Set(x.s, "blue"))
			})
			equal(t, "status of its write", res.status, http.StatusConflict)
			equal(t, "cookies of its write", res.cookies(), nil)

			now := b.load(token)
			equal(t, "user", now.User(), "user-1")
			if was == "user-2" {
				equal(t, "another user's data", now.Keys(), nil)
				equal(t, "another user's session lives", b.lives(id), false)
				equal(t, "another user's sessions", len(must(b.UserSessions(bg, was))), 0)
			} else {
				equal(t, "id and colour", now.ID()+must(colour.Get(now)), id+"red")
			}
		}
	})
}

func TestOldTokenAnsweringAfterALoginSendsNoCookie(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		nothing := func(exchange) {}
		remember := func(x exchange) { check(x.s.Remember(time.Hour)); check(x.s.Save(x.ctx)) }
		for name, c := range map[string]struct{ before, after func(exchange) }{
			"reads":          {nothing, readOnly},
			"writes":         {nothing, paint("blue")},
			"rotates":        {nothing, func(x exchange) { _ = x.s.Rotate(x.ctx) }},
			"logs out":       {nothing, func(x exchange) { _ = x.s.Destroy(x.ctx) }},
			"has rotated":    {rotate, nothing},
			"has remembered": {remember, nothing},
		} {
			for _, user := range []string{"user-1", "user-2"} {
				old, token := a.loggedIn("user-1").Token(), ""
				res := a.serve(visit(old), func(x exchange) {
					c.before(x)
					token = b.serve(visit(old), logIn(user)).token()
					c.after(x)
				})
				equal(t, "cookies of a request that "+name, res.cookies(), nil)
				equal(t, "user", a.load(token).User(), user)
			}
		}
	})
}

// race runs two requests with one token in every order of the first's store calls,
// and gives verify the token that the browser keeps for each order of the answers.
func race(a, b *process, start func() string, first, second func(exchange), verify func(token string)) {
	eachGap(func(n int) bool {
		token := start()
		var x, y answer
		more := a.interleave(n, func() { x = a.serve(visit(token), first) }, func() { y = b.serve(visit(token), second) })
		verify(kept(token, x, y))
		verify(kept(token, y, x))
		return more
	})
}

func TestRacingRotationsAndLoginsLeaveTheBrowserLoggedIn(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		anonymous := func() string { return a.saved().Token() }
		as := func(user string) func() string { return func() string { return a.loggedIn(user).Token() } }
		loggedIn := func(want string) func(string) {
			return func(token string) {
				s := b.load(token)
				equal(t, "user and colour", s.User()+" "+must(colour.Get(s)), want)
			}
		}
		login := logIn("user-1")
		race(a, b, as("user-1"), rotate, rotate, loggedIn("user-1 red"))
		race(a, b, anonymous, login, login, loggedIn("user-1 red"))
		race(a, b, as("user-1"), login, login, loggedIn("user-1 red"))
		race(a, b, as("user-2"), login, login, loggedIn("user-1 "))
		race(a, b, func() string { return "" }, login, login, loggedIn("user-1 "))
	})
}

func TestRacingTokensOutlastTheGrace(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, op := range []func(exchange){rotate, logIn("user-1")} {
			race(a, b, func() string { return a.loggedIn("user-1").Token() }, op, op, func(token string) {
				a.load(token)
				pass(6 * time.Minute)
				equal(t, "opens", a.opens(token), true)
			})
		}
	})
}

func TestRacingLoginsOfTwoUsersShareNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		as := func(user string) func(exchange) {
			return func(x exchange) { logIn(user)(x); check(Key[bool](user).Set(x.s, true)) }
		}
		race(a, b, func() string { return a.saved().Token() }, as("user-1"), as("user-2"), func(token string) {
			s := a.load(token)
			equal(t, "sees user-1's data", Key[bool]("user-1").Has(s), s.User() == "user-1")
			equal(t, "sees user-2's data", Key[bool]("user-2").Has(s), s.User() == "user-2")
		})
	})
}

func TestLoginAsAnotherUserKeepsOnlyThePendingTimeouts(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		res := p.serve(visit(p.loggedIn("user-1").Token()), func(x exchange) {
			check(shade.Set(x.s, "user-1's"))
			check(x.s.Remember(time.Hour))
			check(x.s.Login(x.ctx, "user-2"))
		})
		equal(t, "keys", p.load(res.token()).Keys(), nil)
		equal(t, "Max-Age", res.cookie(cookieName).MaxAge, 3600)
	})
}

func TestUserIDsAreAnyText(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		users := []string{"user", "USER", "user ", "us*", "{a}\r\n\x00\xff'", strings.Repeat("é", 256)}
		for _, user := range users {
			equal(t, "user", p.load(p.loggedIn(user).Token()).User(), user)
		}
		for _, user := range users {
			equal(t, "revoked", must(p.RevokeUser(bg, user)), 1)
		}
		equal(t, "cost of bad ids", p.cost(func() {
			wantText(t, p.NewSession().Login(bg, ""), "1 to 512 bytes")
			wantText(t, p.NewSession().Login(bg, strings.Repeat("x", 513)), "1 to 512 bytes")
		}), cost{})
	})
}
