package integration_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

func TestDevices(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		start := time.Now().Truncate(ms)
		var tokens []string
		for i := range 4 {
			r := withHeader(visit(), "User-Agent", fmt.Sprint("browser ", i))
			r.RemoteAddr = fmt.Sprintf("[2001:db8::%d]:443", i)
			tokens = append(tokens, a.serve(r, logIn("user-1")).token())
		}
		stranger, anonymous := a.loggedIn("user-2"), a.saved()

		b.serve(visit(tokens[1]), func(x exchange) {
			list := must(b.UserSessions(x.ctx, "user-1"))
			equal(t, "sessions", len(list), 4)
			for i, s := range list {
				info := s.Info()
				equal(t, "device", []any{s.ID(), info.Addr, info.UserAgent, info.Current},
					[]any{tokens[i][:idSize], fmt.Sprint("2001:db8::", i), fmt.Sprint("browser ", i), i == 1})
				equal(t, "times are in order", !info.Created.Before(start) && !info.LastSeen.Before(info.Created) && info.Ends.After(info.LastSeen), true)
			}

			for _, id := range []string{stranger.ID(), anonymous.ID(), newID(), "", wire.UserListKey("user-2")} {
				equal(t, "revoked what is not the user's", must(b.RevokeUserSession(x.ctx, "user-1", id)), false)
			}
			equal(t, "revoked for no user", must(b.RevokeUserSession(x.ctx, "", anonymous.ID())), false)
			equal(t, "revoked one", must(b.RevokeUserSession(x.ctx, "user-1", list[0].ID())), true)
			equal(t, "revoked others", must(x.s.RevokeOthers(x.ctx)), 2)
		})
		for i, token := range tokens {
			equal(t, "opens", a.opens(token), i == 1)
		}
		equal(t, "others of an anonymous session", must(anonymous.RevokeOthers(bg)), 0)
		equal(t, "revoked all", must(a.RevokeUser(bg, "user-1")), 1)
		equal(t, "revoked all again", must(a.RevokeUser(bg, "user-1")), 0)
		equal(t, "the list is stored", a.has(wire.UserListKey("user-1")), false)
		equal(t, "the others open", a.opens(stranger.Token()) && a.opens(anonymous.Token()), true)
	})
}

func TestLastSeenFollowsTheClient(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{ClientAddr: func(r *http.Request) string { return r.Header.Get("X-Real-Ip") }})
		s, created := p.loggedIn("user-1"), time.Now()
		pass(5 * time.Minute)
		p.serve(withHeader(withHeader(visit(s.Token()), "X-Real-Ip", "192.0.2.7"), "User-Agent", "x"+strings.Repeat("é", 200)), readOnly)
		pass(0)
		info := must(p.UserSessions(bg, "user-1"))[0].Info()
		equal(t, "created and last seen", []bool{info.Created.Equal(created), info.LastSeen.Equal(time.Now())}, []bool{true, true})
		equal(t, "client", info.Addr+" "+info.UserAgent, "192.0.2.7 x"+strings.Repeat("é", 127))
	})
}

func TestUserLimitEndsTheOldest(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{MaxUserSessions: 3})
		var all []*Session
		for i := range 5 {
			all = append(all, []*process{a, b}[i%2].loggedIn("user-1"))
		}
		equal(t, "sessions", ids(must(a.UserSessions(bg, "user-1"))), ids(all[2:]))
		equal(t, "the oldest open", a.opens(all[0].Token()) || a.opens(all[1].Token()), false)

		together(t, 12, func(i int) { []*process{a, b}[i%2].loggedIn("user-1") })
		alive := must(a.Count(bg))
		equal(t, "alive after parallel logins", alive, 3)
		equal(t, "listed after parallel logins", len(must(a.UserSessions(bg, "user-1"))), 3)
	})
}

func TestRacingLoginsAtTheLimitLeaveOneSession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{MaxUserSessions: 1})
		crossings(a, b, func() (first, second, verify func()) {
			user := newID()
			a.loggedIn(user)
			return func() { a.loggedIn(user) }, func() { b.loggedIn(user) }, func() {
				equal(t, "sessions", must(a.RevokeUser(bg, user)), 1)
				equal(t, "sessions that the list lacked", must(a.Count(bg)), 0)
			}
		})
	})
}

func TestUserLimitCountsOnlyLiveSessions(t *testing.T) {
	for name, end := range map[string]func(*Session){
		"timed out": func(*Session) { pass(20 * time.Minute) },
		"shortened": func(s *Session) { check(s.SetIdleTimeout(time.Second)); check(s.Save(bg)) },
	} {
		timed(t, func(t *testing.T, at site) {
			p := at.start(Options{MaxUserSessions: 2})
			oldest := p.loggedIn("user-1")
			end(p.loggedIn("user-1"))
			p.load(oldest.Token())
			pass(15 * time.Minute)
			newest := p.loggedIn("user-1")
			equal(t, "sessions beside one that "+name, ids(must(p.UserSessions(bg, "user-1"))), []string{oldest.ID(), newest.ID()})
		})
	}
}

func TestDefaultUserLimit(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		first := p.loggedIn("user-1")
		for range 999 {
			p.loggedIn("user-1")
		}
		equal(t, "the first lives among 1,000", p.lives(first.ID()), true)
		atMost(t, "calls of a login at the limit", p.cost(func() { p.loggedIn("user-1") }).calls(), 8)
		equal(t, "the first lives", p.lives(first.ID()), false)
		equal(t, "revoked", must(p.RevokeUser(bg, "user-1")), 1000)
	})
}

func TestRevokeUserCostsThatUsersSessions(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for i := range 1000 {
			p.loggedIn(fmt.Sprint("user-", i%200))
		}
		equal(t, "cost of listing", p.cost(func() { must(p.UserSessions(bg, "user-1")) }), cost{reads: 6})
		equal(t, "cost of revoking", p.cost(func() { equal(t, "revoked", must(p.RevokeUser(bg, "user-1")), 5) }), cost{6, 6})
	})
}

// Whichever way a login and a revocation interleave, the login's session has
// ended or is in the list, where the next revocation finds it.
func TestRevocationCannotLoseALogin(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, start := range []func() *Session{a.NewSession, a.saved} {
			eachGap(func(n int) bool {
				user, s := newID(), start()
				earlier := b.loggedIn(user)
				var wasBound bool
				more := a.interleave(n, func() { check(s.Login(bg, user)) }, func() {
					wasBound = len(must(b.UserSessions(bg, user))) == 2
					must(b.RevokeUser(bg, user))
				})
				equal(t, "the earlier session opens", b.opens(earlier.Token()), false)
				equal(t, "the new session opens", b.opens(s.Token()), !wasBound)
				must(b.RevokeUser(bg, user))
				equal(t, "it opens after another revocation", b.opens(s.Token()), false)
				return more
			})
		}
	})
}

func TestRevocationAndLoginInEveryOrder(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		crossings(a, b, func() (login, revoke, verify func()) {
			user, s := newID(), a.saved()
			return func() { check(s.Login(bg, user)) }, func() { must(b.RevokeUser(bg, user)) }, func() {
				equal(t, "listed", len(must(a.UserSessions(bg, user))) == 1, a.lives(s.ID()))
			}
		})
	})
}
