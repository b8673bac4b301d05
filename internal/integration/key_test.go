package integration_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func TestValuesAreCopied(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		blob := Key[[]byte]("blob")
		s, given := p.NewSession(), []byte("abc")
		check(blob.Set(s, given))
		given[0] = 'X'
		must(blob.Get(s))[1] = 'X'
		check(s.Save(bg))
		s = p.load(s.Token())
		must(blob.Get(s))[2] = 'X'
		must(blob.Update(bg, s, func(*[]byte) error { return nil }))[0] = 'X'
		check(s.Save(bg))
		equal(t, "value in the session", string(must(blob.Get(s))), "abc")
		equal(t, "value in the store", string(must(blob.Get(p.load(s.Token())))), "abc")
	})
}

func TestUpdateIsAtomic(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		token := a.saved().Token()
		var results collected[int]
		together(t, 40, func(i int) {
			results.add(must(counter.Update(bg, []*process{a, b}[i%2].load(token), increment)))
		})
		equal(t, "distinct results", len(slices.Compact(slices.Sorted(slices.Values(results.take())))), 40)
		equal(t, "counter", must(counter.Get(a.load(token))), 40)
	})
}

func TestTakeGivesOneCallerTheValue(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		token := a.saved().Token()
		views := append(a.loadMany(token, 10), b.loadMany(token, 10)...)
		var taken collected[string]
		together(t, len(views), func(i int) {
			if got := maybe(colour.Take(bg, views[i])); got.ok {
				taken.add(got.v)
			}
		})
		equal(t, "taken", taken.take(), []string{"red"})

		// A view that was loaded before the value was set finds it too.
		b.serve(visit(token), paint("blue"))
		equal(t, "taken by a stale view", maybe(colour.Take(bg, views[0])), some("blue"))
	})
}

func TestLostReplyIsNotRetried(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		s := a.saved()
		other := b.load(s.Token())
		a.around(loseReplies)
		wantErr(t, "Update", errOf(counter.Update(bg, s, increment)), errOutage)
		v, ok, err := colour.Take(bg, s)
		wantErr(t, "Take", err, errOutage)
		equal(t, "what a failed Take gives", optional[string]{v, ok}, optional[string]{})
		a.around(nil)
		equal(t, "taken again", maybe(colour.Take(bg, s)).ok || maybe(colour.Take(bg, other)).ok, false)
		equal(t, "counter", must(counter.Get(b.load(s.Token()))), 1)
	})
}

func TestUpdateAndTakeConsumeThePendingChange(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(counter.Set(s, 10))
		check(shade.Set(s, "dark"))
		equal(t, "Update after Set", must(counter.Update(bg, s, increment)), 11)
		other := p.load(s.Token())
		equal(t, "stored keys", other.Keys(), []string{"colour", "counter"})
		must(counter.Update(bg, other, increment))
		check(s.Save(bg))
		equal(t, "counter after the save", must(counter.Get(p.load(s.Token()))), 12)
		equal(t, "shade after the save", must(shade.Get(p.load(s.Token()))), "dark")

		counter.Delete(s)
		equal(t, "Update after Delete", must(counter.Update(bg, s, increment)), 1)
		*must(counter.Ref(s)) = 20
		equal(t, "Update after Ref", must(counter.Update(bg, s, increment)), 21)
		check(colour.Set(s, "blue"))
		equal(t, "Take after Set", maybe(colour.Take(bg, s)), some("blue"))
		shade.Delete(s)
		equal(t, "Take after Delete", maybe(shade.Take(bg, s)).ok, false)
		check(s.Save(bg))
		equal(t, "stored keys", p.load(s.Token()).Keys(), []string{"counter"})
	})
}

func TestUnsavedSessionStartsOnlyWithAValue(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		spent := p.cost(func() {
			res := p.serve(visit(), func(x exchange) {
				shade.Delete(x.s)
				must(counter.Ref(x.s))
				equal(t, "Take", maybe(colour.Take(x.ctx, x.s)).ok, false)
				check(colour.Set(x.s, "red"))
				equal(t, "Take after Set", maybe(colour.Take(x.ctx, x.s)), some("red"))
				rotate(x)
			})
			equal(t, "cookies", res.cookies(), nil)
		})
		equal(t, "cost", spent, cost{})
		res := p.serve(visit(), func(x exchange) { must(counter.Update(x.ctx, x.s, increment)) })
		equal(t, "counter", must(counter.Get(p.load(res.token()))), 1)
	})
}

func TestUpdateThatRefusesJudgesTheStoredValue(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		errEmpty := errors.New("nothing left")
		spend := func(n *int) error {
			if *n--; *n < 0 {
				return errEmpty
			}
			return nil
		}
		s := a.saved()
		equal(t, "writes", a.cost(func() { wantErr(t, "Update", errOf(counter.Update(bg, s, spend)), errEmpty) }).writes, 0)
		other := b.load(s.Token())
		check(counter.Set(other, 10))
		check(other.Save(bg))
		equal(t, "after a top-up elsewhere", must(counter.Update(bg, s, spend)), 9)

		views := a.loadMany(s.Token(), 30)
		a.around(latency(ms))
		var spent collected[int]
		together(t, len(views), func(i int) {
			if n, err := counter.Update(bg, views[i], spend); !errors.Is(err, errEmpty) {
				spent.add(must(n, err))
			}
		})
		equal(t, "updates that succeeded", len(spent.take()), 9)
	})
}

func TestUpdateFunctionHoldsUpNobody(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		runs := 0
		got := must(counter.Update(bg, s, func(n *int) error {
			// Each would deadlock under a lock of the session's or the process's.
			if runs++; runs <= 3 {
				must(counter.Update(bg, p.load(s.Token()), increment))
				check(shade.Set(s, must(colour.Get(s))))
			}
			return increment(n)
		}))
		equal(t, "counter", got, 4)

		func() {
			defer func() { equal(t, "panic", recover(), any("boom")) }()
			_, _ = counter.Update(bg, s, func(*int) error { panic("boom") })
		}()
		equal(t, "counter after a panic", must(counter.Update(bg, s, increment)), 5)
	})
}

func TestPendingChangeIsConsumedOnce(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		check(counter.Set(s, 1))
		var taken []int
		got := must(counter.Update(bg, s, func(n *int) error {
			if taken == nil { // What another goroutine could do meanwhile.
				taken = append(taken, maybe(counter.Take(bg, s)).v)
				check(counter.Set(s, 100))
			}
			return increment(n)
		}))
		equal(t, "taken", taken, []int{1})
		equal(t, "updated", got, 101)

		// A function that sets its own key is odd, but must end.
		check(counter.Set(s, 1))
		equal(t, "updated", must(counter.Update(bg, s, func(n *int) error { *n++; return counter.Set(s, 7) })), 2)
	})
}

func TestRef(t *testing.T) {
	type before struct{ Items []string }
	type after struct {
		Items  []string
		Coupon string
	}
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s, cart := p.NewSession(), Key[after]("cart")
		check(Key[before]("cart").Set(s, before{[]string{"tea"}}))
		check(s.Save(bg))
		token := s.Token()
		equal(t, "cost of an untouched Ref with a new field", p.cost(func() {
			p.serve(visit(token), func(x exchange) { must(cart.Ref(x.s)) })
		}), cost{reads: 1})

		p.serve(visit(token), func(x exchange) {
			c := must(cart.Ref(x.s))
			equal(t, "a second Ref is the same pointer", must(cart.Ref(x.s)) == c, true)
			wantText(t, errOf(Key[before]("cart").Ref(x.s)), "already held")
			c.Coupon = "A"
			equal(t, "Get", must(cart.Get(x.s)).Coupon, "A")
			check(x.s.Save(x.ctx))
			c.Items = append(c.Items, "milk")
		})
		equal(t, "cart", must(cart.Get(p.load(token))), after{[]string{"tea", "milk"}, "A"})

		p.serve(visit(token), func(x exchange) {
			c := must(cart.Ref(x.s))
			cart.Delete(x.s)
			c.Coupon = "B"
		})
		equal(t, "Has after Delete", cart.Has(p.load(token)), false)
	})
}

func TestSessionIsSafeForGoroutines(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{Prefetch: true})
		token := p.loggedIn("user-1").Token()
		var shown collected[string]
		res := p.serve(visit(token), func(x exchange) {
			together(t, 8, func(i int) {
				s := must(p.Session(x.ctx))
				check(numbered(i).Set(s, i))
				check(notices.Add(s, fmt.Sprint(i)))
				must(counter.Update(x.ctx, s, increment))
				shown.add(must(notices.Take(x.ctx, s))...)
				check(s.SetIdleTimeout(time.Hour))
				check(pages.Put(x.ctx, s, "/", "home", 0))
				check(s.Rotate(x.ctx))
				_, _ = s.Keys(), s.Info()
			})
		})
		s := p.load(res.token())
		equal(t, "counter", must(counter.Get(s)), 8)
		equal(t, "keys", len(s.Keys()), 10)
		equal(t, "messages", sorted(shown.take()), []string{"0", "1", "2", "3", "4", "5", "6", "7"})
	})
}
