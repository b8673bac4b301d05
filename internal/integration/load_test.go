package integration_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

func TestMadeUpTokenIsNeverAdopted(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		victim := p.saved()
		for _, madeUp := range []string{newToken(newID()), newToken(victim.ID()), victim.ID() + "." + victim.ID()} {
			equal(t, "opens", p.opens(madeUp), false)
			for _, op := range []func(exchange){paint("blue"), logIn("user-1")} {
				equal(t, "it got the id that it asked for", p.serve(visit(madeUp), op).token()[:idSize] == madeUp[:idSize], false)
			}
			p.serve(visit(madeUp), logOut)
			equal(t, "a record under its id", p.has(madeUp[:idSize]), madeUp[:idSize] == victim.ID())
		}
		s := p.load(victim.Token())
		equal(t, "the victim's user and colour", s.User()+must(colour.Get(s)), "red")
	})
}

func TestJunkRecordIsReportedAndIsNoOutage(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for _, junk := range []string{"", "junk", `{"user":"user-1"}`, "\x01\xf8\x00", "\x01\xf9"} {
			s := p.loggedIn("user-1")
			p.plant(s.ID(), []byte(junk))
			wantErr(t, "Load", errOf(p.Load(bg, s.Token())), ErrCorrupt)
			res := p.serve(visit(s.Token()), logIn("user-1"))
			p.wantReport(ErrCorrupt)
			equal(t, "user after a new login", p.load(res.token()).User(), "user-1")
			equal(t, "revoked", must(p.RevokeUser(bg, "user-1")), 1)
			equal(t, "the junk is left", p.has(s.ID()), false)
		}

		p.loggedIn("user-2")
		p.plant(wire.UserListKey("user-2"), []byte("junk"))
		s := p.loggedIn("user-2")
		p.wantReport(ErrCorrupt)
		equal(t, "sessions after a junk list", ids(must(p.UserSessions(bg, "user-2"))), []string{s.ID()})
	})
}

func TestNewerFormatIsAnErrorAndIsLeftAlone(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		p.plant(s.ID(), []byte{wire.Format + 1, byte(wire.Session), 1, 2, 3})
		before := must(p.raw.Get(bg, s.ID()))

		res := p.serve(visit(s.Token()), paint("blue"))
		equal(t, "status", res.status, http.StatusServiceUnavailable)
		equal(t, "cookies", res.cookies(), nil)
		p.wantReport(ErrFormat)
		for name, write := range writings {
			wantErr(t, name, write(s), ErrFormat)
		}
		wantErr(t, "Login", s.Login(bg, "user-1"), ErrFormat)
		wantErr(t, "Destroy", s.Destroy(bg), ErrFormat)
		wantErr(t, "Load", errOf(p.Load(bg, s.Token())), ErrFormat)
		wantErr(t, "Invalidate", errOf(p.Invalidate(bg, s.Token())), ErrFormat)
		wantErr(t, "Revoke", errOf(p.Revoke(bg, s.ID())), ErrFormat)
		wantErr(t, "RevokeUser", errOf(p.RevokeUser(bg, "user-1")), ErrFormat)
		wantErr(t, "RevokeAll", errOf(p.RevokeAll(bg)), ErrFormat)
		wantErr(t, "Rewrite", errOf(p.Rewrite(bg)), ErrFormat)
		equal(t, "version", must(p.raw.Get(bg, s.ID())).Version, before.Version)

		p.plant(wire.UserListKey("user-1"), []byte{wire.Format + 1, byte(wire.UserList)})
		wantErr(t, "Login with a newer list", p.NewSession().Login(bg, "user-1"), ErrFormat)
	})
}

func TestOutageIsNeverNoSession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.evicting(Options{})
		s := p.loggedIn("user-1")
		p.around(refuseAll)
		_, _, cacheErr := pages.GetByToken(bg, p.Manager, s.Token(), "/")
		for name, err := range map[string]error{
			"Load": errOf(p.Load(bg, s.Token())), "Lookup": errOf(p.Lookup(bg, s.ID())),
			"Invalidate": errOf(p.Invalidate(bg, s.Token())), "Revoke": errOf(p.Revoke(bg, s.ID())),
			"UserSessions": errOf(p.UserSessions(bg, "user-1")), "RevokeUser": errOf(p.RevokeUser(bg, "user-1")),
			"RevokeOthers": errOf(s.RevokeOthers(bg)), "RevokeAll": errOf(p.RevokeAll(bg)),
			"List": errOf(p.List(bg)), "Count": errOf(p.Count(bg)), "Rewrite": errOf(p.Rewrite(bg)),
			"Cleanup": p.Cleanup(bg), "Rotate": s.Rotate(bg), "Destroy": s.Destroy(bg), "GetByToken": cacheErr,
		} {
			wantErr(t, name, err, errOutage)
			equal(t, name+"'s error says that the session is gone", errors.Is(err, ErrNotFound) || errors.Is(err, ErrEnded), false)
		}

		// Nor is a list that cannot be read a list that lacks the session.
		pass(2 * time.Minute)
		p.around(func(c call, do func() error) error {
			if wire.KindOf(c.key) == wire.UserList {
				return errOutage
			}
			return do()
		})
		wantErr(t, "Load", errOf(p.Load(bg, s.Token())), errOutage)
		p.around(nil)
		equal(t, "user afterwards", p.load(s.Token()).User(), "user-1")
	})
}

func TestRefusedTouchStopsNoReaderAndNoLogout(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.loggedIn("user-1")
		pass(2 * time.Minute)
		p.around(func(c call, do func() error) error {
			if c.op == "Replace" {
				return errOutage
			}
			return do()
		})
		equal(t, "status of a read", p.serve(visit(s.Token()), readOnly).status, http.StatusOK)
		p.wantReport(errOutage)
		pass(28 * time.Minute) // The touch can no longer wait.
		equal(t, "status of a logout", p.serve(visit(s.Token()), logOut).status, http.StatusOK)
		p.wantReport(errOutage)
		equal(t, "alive", p.lives(s.ID()), false)
	})
}

func TestLoadEndsWithItsContext(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		p.around(stallAll)
		ctx, cancel := context.WithTimeout(bg, 50*ms)
		defer cancel()
		start := time.Now()
		wantErr(t, "Load", errOf(p.Load(ctx, token)), context.DeadlineExceeded)
		equal(t, "wait", time.Since(start), 50*ms)
	})
}
