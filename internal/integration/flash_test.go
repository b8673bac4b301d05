package integration_test

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/sojourn/sojourn"
)

func TestFlashQueuesKeepOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		warnings := Flash[int]("warnings")
		token := a.serve(visit(), func(x exchange) {
			check(notices.Add(x.s, "first"))
			check(warnings.Add(x.s, 7))
			check(notices.Add(x.s, "first"))
			check(Key[string]("notices").Set(x.s, "a key of the same name"))
		}).token()
		b.serve(visit(token), func(x exchange) { check(notices.Add(x.s, "third")) })
		a.serve(visit(token), func(x exchange) {
			equal(t, "keys", x.s.Keys(), []string{"notices"})
			check(notices.Add(x.s, "fourth"))
			equal(t, "notices", must(notices.Take(x.ctx, x.s)), []string{"first", "first", "third", "fourth"})
		})
		s := b.load(token)
		equal(t, "cost of an empty queue", b.cost(func() { equal(t, "notices again", must(notices.Take(bg, s)), nil) }), cost{})
		equal(t, "warnings", must(warnings.Take(bg, s)), []int{7})
	})
}

func TestFlashShowsEachMessageOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		token := a.saved().Token()
		var sent, shown collected[string]
		together(t, 40, func(i int) {
			[]*process{a, b}[i%2].serve(visit(token), func(x exchange) {
				shown.add(must(notices.Take(x.ctx, x.s))...)
				check(notices.Add(x.s, fmt.Sprint(i)))
				sent.add(fmt.Sprint(i))
			})
		})
		together(t, 6, func(i int) { shown.add(must(notices.Take(bg, []*process{a, b}[i%2].load(token)))...) })
		equal(t, "shown", sorted(shown.take()), sorted(sent.take()))
	})
}

func TestFlashOnOneSessionFromManyGoroutines(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		s, queue := at.start(Options{}).saved(), Flash[int]("queue")
		var shown collected[int]
		together(t, 8, func(g int) {
			for i := range 300 {
				check(queue.Add(s, 300*g+i))
				shown.add(must(queue.Take(bg, s))...)
			}
		})
		all := slices.Sorted(slices.Values(shown.take()))
		equal(t, "shown", len(all), 2400)
		equal(t, "distinct", len(slices.Compact(all)), 2400)
	})
}

func TestFlashDropsOnlyWhatNoLongerDecodes(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		s := at.start(Options{}).saved()
		check(Flash[int]("notices").Add(s, 1))
		check(notices.Add(s, "fine"))
		check(s.Save(bg))
		got, err := notices.Take(bg, s)
		wantText(t, err, `"notices"`)
		equal(t, "messages", got, []string{"fine"})
		equal(t, "messages afterwards", must(notices.Take(bg, s)), nil)
	})
}
