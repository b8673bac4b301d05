package integration_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/store"
)

// endings are the ways to end a session of user-1's.
var endings = map[string]func(p *process, s *Session){
	"Destroy":           func(p *process, s *Session) { check(p.load(s.Token()).Destroy(bg)) },
	"Invalidate":        func(p *process, s *Session) { must(p.Invalidate(bg, s.Token())) },
	"Revoke":            func(p *process, s *Session) { must(p.Revoke(bg, s.ID())) },
	"RevokeUser":        func(p *process, _ *Session) { must(p.RevokeUser(bg, "user-1")) },
	"RevokeUserSession": func(p *process, s *Session) { must(p.RevokeUserSession(bg, "user-1", s.ID())) },
	"RevokeAll":         func(p *process, _ *Session) { must(p.RevokeAll(bg)) },
}

// writings are the ways in which a request in flight writes to its session.
var writings = map[string]func(s *Session) error{
	"Save":     func(s *Session) error { return errors.Join(colour.Set(s, "blue"), s.Save(bg)) },
	"Update":   func(s *Session) error { return errOf(counter.Update(bg, s, increment)) },
	"Take":     func(s *Session) error { _, _, err := colour.Take(bg, s); return err },
	"Rotate":   func(s *Session) error { return s.Rotate(bg) },
	"Remember": func(s *Session) error { return errors.Join(s.Remember(48*time.Hour), s.Save(bg)) },
	"Put":      func(s *Session) error { return pages.Put(bg, s, "/", "home", 0) },
}

func TestLogoutIsFinal(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		for _, kept := range []bool{false, true} {
			a, b := at.pair(Options{ListenersElsewhere: kept})
			for name, write := range writings {
				s := a.loggedIn("user-1")
				token := s.Token()
				b.serve(visit(token), logOut)
				wantErr(t, name, write(s), ErrEnded)
				wantErr(t, name+" again", write(s), ErrEnded)
				equal(t, "opens after "+name, b.opens(token), false)
				equal(t, "a record is left after "+name, b.has(token[:idSize]), kept)
			}

			token := a.loggedIn("user-1").Token()
			res := a.serve(visit(token), func(x exchange) {
				b.serve(visit(token), logOut)
				check(colour.Set(x.s, "blue"))
			})
			equal(t, "status of a slow write", res.status, http.StatusConflict)
			equal(t, "its cookies", res.cookies(), nil)
			a.serve(visit(token), func(x exchange) { equal(t, "what the old cookie sees", x.s.ID()+x.s.User(), "") })
		}
	})
}

func TestNoInterleavingUndoesAnEnd(t *testing.T) {
	for _, kept := range []bool{false, true} {
		timed(t, func(t *testing.T, at site) {
			a, b := at.pair(Options{ListenersElsewhere: kept})
			for how, end := range endings {
				for name, write := range writings {
					for _, writerFirst := range []bool{true, false} {
						eachGap(func(n int) (more bool) {
							s := a.loggedIn("user-1")
							pass(20 * time.Minute) // The load will touch, and look at the user's list.
							writer := func() {
								own, err := a.Load(bg, s.Token())
								if err == nil {
									err = write(own)
								}
								if !errors.Is(err, ErrEnded) && !errors.Is(err, ErrNotFound) {
									check(err)
								}
							}
							if writerFirst {
								more = a.interleave(n, writer, func() { end(b, s) })
							} else {
								more = b.interleave(n, func() { end(b, s) }, writer)
							}
							equal(t, "alive after "+how+" and "+name, a.lives(s.ID()), false)
							for key := range a.records() {
								equal(t, "a cache's record is left after "+how+" and "+name, wire.KindOf(key) >= wire.CacheIndex, false)
							}
							return more
						})
					}
					pass(48 * time.Hour)
				}
			}
		})
	}
}

func TestDestroyLeavesAnEmptySession(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		old, twin := s.ID(), p.load(s.Token())
		check(shade.Set(s, "dark"))
		cancelled, cancel := context.WithCancel(bg)
		cancel()
		check(s.Destroy(cancelled))
		check(twin.Destroy(bg))
		check(s.Destroy(bg))
		check(s.Save(bg))
		equal(t, "token, id and user", s.Token()+s.ID()+s.User(), "")
		equal(t, "keys", s.Keys(), nil)
		equal(t, "the session or its list is stored", p.has(old) || p.has(wire.UserListKey("user-1")), false)

		check(counter.Set(s, 1))
		check(s.Save(bg))
		s = p.load(s.Token())
		equal(t, "the id is the old one", s.ID() == old, false)
		equal(t, "user and keys", append(s.Keys(), s.User()), []string{"counter", ""})
	})
}

func TestEndsAskForConfirmation(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{ListenersElsewhere: true})
		for how, end := range endings {
			s := p.loggedIn("user-1")
			var confirmed collected[bool]
			p.around(func(c call, do func() error) error {
				if c.key == s.ID() && c.writes() {
					confirmed.add(store.NeedsConfirm(c.ctx))
				}
				return do()
			})
			end(p, s)
			equal(t, how+"'s writes ask for confirmation", confirmed.take(), []bool{true})
		}
	})
}

func TestUnconfirmedLogoutIsAnErrorUntilItIsConfirmed(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		for _, fault := range []hook{loseReplies, failWrites(errOutage)} {
			p.around(fault)
			res := p.serve(visit(token), func(x exchange) { wantErr(t, "Destroy", x.s.Destroy(x.ctx), errOutage) })
			equal(t, "status", res.status, http.StatusServiceUnavailable)
			equal(t, "cookies", res.cookies(), nil)
			p.wantReport(errOutage)
		}
		wantErr(t, "Invalidate", errOf(p.Invalidate(bg, token)), errOutage)
		p.around(nil)
		equal(t, "Max-Age", p.serve(visit(token), logOut).cookie(cookieName).MaxAge, -1)
	})
}

// The first try ended the session on a primary that is being replaced. The second
// reads there, and is confirmed by the new primary, which has the session still.
func TestRepeatedLogoutEndsWhatAFailoverBroughtBack(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for how, end := range map[string]func(*Session){
			"Destroy":    func(s *Session) { p.serve(visit(s.Token()), logOut) },
			"Invalidate": func(s *Session) { must(p.Invalidate(bg, s.Token())) },
			"RevokeUser": func(*Session) { must(p.RevokeUser(bg, "user-1")) },
		} {
			s, replaced := p.loggedIn("user-1"), false
			p.around(func(c call, do func() error) error {
				if c.key != s.ID() {
					return do()
				}
				if replaced = replaced || c.writes(); !replaced {
					return store.ErrNotFound
				}
				return do()
			})
			end(s)
			p.around(nil)
			equal(t, "the token opens the session after "+how, p.opens(s.Token()), false)
		}
	})
}
