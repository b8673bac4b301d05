package integration_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/record"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/store"
)

func numbered(i int) Key[int] { return Key[int](fmt.Sprint("key-", i)) }

func TestSessionWithoutHTTP(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		s := a.NewSession()
		equal(t, "token, id and user before the save", s.Token()+s.ID()+s.User(), "")
		check(s.Save(bg))

		other := b.load(s.Token())
		equal(t, "id", other.ID(), s.ID())
		equal(t, "Has of an absent key", colour.Has(other), false)
		equal(t, "Get of an absent key", must(colour.Get(other)), "")
		check(colour.Set(other, "blue"))
		check(counter.Set(other, 0))
		equal(t, "keys before the save", a.load(s.Token()).Keys(), nil)
		check(other.Save(bg))
		equal(t, "colour", must(colour.Get(a.load(s.Token()))), "blue")
		equal(t, "Has of a zero value", counter.Has(a.load(s.Token())), true)

		equal(t, "Invalidate with a wrong secret", must(b.Invalidate(bg, newToken(s.ID()))), false)
		equal(t, "Invalidate", must(b.Invalidate(bg, s.Token())), true)
		equal(t, "Invalidate again", must(a.Invalidate(bg, s.Token())), false)
		equal(t, "opens", a.opens(s.Token()), false)
		wantErr(t, "Save of an unchanged session that has ended", s.Save(bg), ErrEnded)
	})
}

func TestParallelChangesToDifferentKeysStand(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		token := a.saved().Token()
		a.serve(visit(token), func(x exchange) {
			check(shade.Set(x.s, "dark"))
			b.serve(visit(token), func(x exchange) {
				colour.Delete(x.s)
				check(counter.Set(x.s, 1))
			})
		})
		equal(t, "keys", b.load(token).Keys(), []string{"counter", "shade"})

		together(t, 50, func(i int) {
			res := []*process{a, b}[i%2].serve(visit(token), func(x exchange) { check(numbered(i).Set(x.s, i)) })
			equal(t, "status", res.status, http.StatusOK)
		})
		s := a.load(token)
		equal(t, "keys", len(s.Keys()), 52)
		for i := range 50 {
			equal(t, "value", must(numbered(i).Get(s)), i)
		}
	})
}

func TestReaderDoesNotUndoAWrite(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		token := a.saved().Token()
		spent := a.cost(func() {
			a.serve(visit(token), func(x exchange) {
				must(colour.Ref(x.s))
				b.serve(visit(token), paint("blue"))
			})
		})
		equal(t, "the reader's cost", spent, cost{reads: 1})
		equal(t, "colour", must(colour.Get(a.load(token))), "blue")
	})
}

func TestTouchDoesNotUndoAWrite(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		eachGap(func(n int) bool {
			s := a.saved()
			pass(10 * time.Minute)
			more := a.interleave(n, func() { a.serve(visit(s.Token()), readOnly) }, func() { b.serve(visit(s.Token()), paint("blue")) })
			now := must(a.Lookup(bg, s.ID()))
			equal(t, "colour", must(colour.Get(now)), "blue")
			equal(t, "time left", time.Until(now.Info().Ends), 31*time.Minute)
			return more
		})
	})
}

func TestSaveThatAlwaysConflictsIsAnError(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		p.around(failWrites(store.ErrConflict))
		start := time.Now()
		spent := p.cost(func() {
			res := p.serve(visit(token), func(x exchange) {
				check(colour.Set(x.s, "blue"))
				_, _ = fmt.Fprint(x.w, "saved")
			})
			equal(t, "status", res.status, http.StatusServiceUnavailable)
			equal(t, "the handler's body was sent", strings.Contains(res.body, "saved"), false)
		})
		atMost(t, "tries", spent.writes, 60)
		atMost(t, "milliseconds", int(time.Since(start)/ms), 2000)
		p.wantReport(store.ErrConflict)

		s := p.load(token)
		wantErr(t, "Update", errOf(counter.Update(bg, s, increment)), store.ErrConflict)
		wantErr(t, "Login", s.Login(bg, "user-1"), store.ErrConflict)
		wantErr(t, "Destroy", s.Destroy(bg), store.ErrConflict)
		equal(t, "colour", must(colour.Get(p.load(token))), "red")
	})
}

func TestFailedSaveKeepsItsChanges(t *testing.T) {
	for name, fault := range map[string]hook{"refused": refuseAll, "reply lost": loseReplies} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, at site) {
				p := at.start(Options{})
				s := p.saved()
				check(colour.Set(s, "blue"))
				check(notices.Add(s, "once"))
				p.around(fault)
				wantErr(t, "Save", s.Save(bg), errOutage)
				p.around(nil)
				check(s.Save(bg))
				s = p.load(s.Token())
				equal(t, "colour", must(colour.Get(s)), "blue")
				equal(t, "messages", must(notices.Take(bg, s)), []string{"once"})
			})
		})
	}
}

func TestOversizedSessionIsRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(shade.Set(s, strings.Repeat("x", 500<<10)))
		check(s.Save(bg))

		check(colour.Set(s, strings.Repeat("x", 13<<10)))
		check(counter.Set(s, 1))
		err := s.Save(bg)
		wantErr(t, "Save", err, ErrTooLarge)
		wantText(t, err, "512 KiB")
		stored := p.load(s.Token())
		equal(t, "keys", stored.Keys(), []string{"colour", "shade"})
		equal(t, "colour", must(colour.Get(stored)), "red")

		shade.Delete(s)
		check(s.Save(bg))
		equal(t, "keys once there is room", p.load(s.Token()).Keys(), []string{"colour", "counter"})
	})
}

func TestFullSessionCanLogInRotateAndEnd(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{
			Transforms: []Transform{ring(1)}, ListenersElsewhere: true,
			ClientAddr: func(*http.Request) string { return strings.Repeat("a", 999) },
		})
		s := p.NewSession()
		for size := store.MaxValueSize; s.ID() == ""; size-- {
			check(colour.Set(s, strings.Repeat("x", size)))
			if err := s.Save(bg); err != nil {
				wantErr(t, "Save", err, ErrTooLarge)
			}
			if size > record.MaxValuesSize {
				size -= 15
			}
		}
		r := visit(s.Token())
		r.Header.Set("User-Agent", strings.Repeat("b", 999))
		res := p.serve(r, func(x exchange) {
			check(x.s.Remember(200 * 365 * 24 * time.Hour))
			check(x.s.Login(x.ctx, strings.Repeat("u", 512)))
			check(pages.Put(x.ctx, x.s, "/", "home", 0))
			for range 24 {
				rotate(x)
			}
			check(x.s.Login(x.ctx, "user-2"))
		})
		equal(t, "user", p.load(res.token()).User(), "user-2")
	})
}

func TestStoreThatGivesNoVersions(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		a.noVersions, b.noVersions = true, true
		a.around(latency(ms))
		b.around(latency(ms))
		s := a.loggedIn("user-1")
		check(s.Rotate(bg))
		together(t, 20, func(i int) {
			own := []*process{a, b}[i%2].load(s.Token())
			must(counter.Update(bg, own, increment))
			check(numbered(i).Set(own, i))
			check(own.Save(bg))
		})
		equal(t, "counter", must(counter.Update(bg, s, increment)), 21)
		equal(t, "keys", len(s.Keys()), 22)

		// With no version to compare, a write must still not be blind.
		equal(t, "revoked", must(b.RevokeUser(bg, "user-1")), 1)
		check(colour.Set(s, "blue"))
		wantErr(t, "Save", s.Save(bg), ErrEnded)
		equal(t, "records", len(a.records()), 0)
	})
}
