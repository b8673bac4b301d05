package integration_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/store"
)

func watching(t *testing.T, s *Session) context.Context {
	ctx, stop := s.Watch(bg)
	t.Cleanup(stop)
	return ctx
}

func TestWatchHearsAnotherProcess(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{WatchInterval: 10 * ms})
		s := a.loggedIn("user-1")
		ctx, other := watching(t, s), watching(t, a.saved())
		must(b.RevokeUser(bg, "user-1"))
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
		wantErr(t, "cause", context.Cause(ctx), ErrEnded)
		check(other.Err())
	})
}

func TestWatchEndsOnTime(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		all := map[string]func(*process, *Session){"Login": func(p *process, s *Session) { p.serve(visit(s.Token()), logIn("user-1")) }}
		all["another user's login"] = func(p *process, s *Session) { p.serve(visit(s.Token()), logIn("user-9")) }
		for how, end := range endings {
			all[how] = end
		}
		for how, end := range all {
			s := a.loggedIn("user-1")
			ctx := watching(t, s)
			end(a, s)
			want := ErrEnded
			if how == "Login" {
				want = ErrReplaced
			}
			equal(t, how+" in this process", context.Cause(ctx), want)

			s = a.loggedIn("user-1")
			ctx = watching(t, s)
			b.serve(visit(s.Token()), rotate)
			pass(7 * time.Second)
			check(ctx.Err())
			end(b, s)
			pass(5 * time.Second)
			equal(t, how+" elsewhere", context.Cause(ctx), want)
			pass(time.Minute)
		}

		ctx := watching(t, a.loggedIn("user-2"))
		pass(30 * time.Minute)
		check(ctx.Err())
		pass(time.Minute + 5*time.Second)
		wantErr(t, "after the idle timeout", context.Cause(ctx), ErrEnded)

		ctx = watching(t, a.loggedIn("user-3"))
		check(a.raw.Delete(bg, wire.UserListKey("user-3"), 0))
		pass(time.Minute + 5*time.Second)
		wantErr(t, "after the loss of the user's list", context.Cause(ctx), ErrEnded)
		wantErr(t, "an unsaved session", context.Cause(watching(t, a.NewSession())), ErrEnded)
	})
}

func TestWatchOutlastsAnOutageButNotItsManager(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		ctx := watching(t, s)
		p.around(refuseAll)
		pass(time.Minute)
		p.wantReport(errOutage)
		check(ctx.Err())
		p.around(stallAll)
		pass(5 * time.Second)
		check(p.Close())
		wantErr(t, "cause", context.Cause(ctx), store.ErrClosed)
		wantErr(t, "a later watch", context.Cause(watching(t, s)), store.ErrClosed)
	})
}

func TestWatchesShareOnePoll(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		sessions := []*Session{p.saved(), p.saved(), p.saved()}
		before := runtime.NumGoroutine()
		ctx, leave := context.WithCancel(bg)
		for i := range 900 {
			_, stop := sessions[i%3].Watch(ctx)
			defer stop()
		}
		atMost(t, "goroutines for 900 watches", runtime.NumGoroutine()-before, 20)
		equal(t, "cost of a minute", p.cost(func() { pass(time.Minute) }), cost{reads: 3 * 12})
		leave()
		equal(t, "cost once the connections have closed", p.cost(func() { pass(time.Minute) }), cost{})
	})
}

func TestWatchesThatComeAndGo(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{WatchInterval: ms})
		s := a.saved()
		for i := range 100 {
			_, stop := s.Watch(bg)
			stop()
			time.Sleep(time.Duration(i%3) * ms)
		}
		ctx := watching(t, s)
		must(b.Revoke(bg, s.ID()))
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
			t.Error("nothing polls any more")
		}
	})
}

func TestWatchOfASessionWhoseNewestTokenIsUnused(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(s.Login(bg, "user-1"))
		check(s.Rotate(bg))
		ctx := watching(t, s)
		pass(10 * time.Minute)
		check(ctx.Err())
	})
}
