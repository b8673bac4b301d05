package integration_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/store"
)

func TestAdministration(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.start(Options{ListenersElsewhere: true}), at.start(Options{})
		var live collected[string]
		together(t, 20, func(i int) {
			s := a.loggedIn(fmt.Sprint("user-", i%3))
			check(pages.Put(bg, s, "/", "home", 0))
			live.add(s.ID(), b.saved().ID())
		})
		want := sorted(live.take())
		check(a.saved().Destroy(bg)) // Its record stays for listeners.
		must(a.raw.Create(bg, store.Record{Key: "foreign", Value: []byte("x")}))
		equal(t, "List", sorted(ids(must(b.List(bg)))), want)
		equal(t, "Count", must(b.Count(bg)), 40)

		junk := a.saved().ID()
		a.plant(junk, []byte("junk"))
		seen, failures := map[string]bool{}, 0
		for s, err := range b.All(bg) {
			if err != nil {
				wantErr(t, "All", err, ErrCorrupt)
				wantText(t, err, junk)
				failures++
			} else {
				seen[s.ID()] = must(colour.Get(s)) == "red"
			}
		}
		equal(t, "sessions and failures", []int{len(seen), failures}, []int{40, 1})
		list, err := b.List(bg)
		wantErr(t, "List", err, ErrCorrupt)
		equal(t, "List beside junk", len(list), 40)

		equal(t, "Revoke", must(b.Revoke(bg, " "+strings.ToLower(want[0]))), true)
		equal(t, "Revoke again", must(b.Revoke(bg, want[0])), false)
		equal(t, "Revoke of no session", must(b.Revoke(bg, "foreign")), false)
		equal(t, "RevokeAll", must(b.RevokeAll(bg)), 39)
		equal(t, "Count afterwards", must(b.Count(bg)), 0)
		for key := range b.records() {
			equal(t, key+" is left", key == "foreign" || naming.IsID(key) && key != junk, true)
		}
		equal(t, "a foreign record is left", b.has("foreign"), true)
	})
}

func TestRevokeCountsADamagedRecord(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		id := p.saved().ID()
		p.plant(id, []byte("junk"))
		equal(t, "Revoke", must(p.Revoke(bg, id)), true)
		equal(t, "Revoke again", must(p.Revoke(bg, id)), false)
		equal(t, "records left", len(p.records()), 0)
	})
}

func TestAllStreams(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for range 100 {
			p.saved()
		}
		var first *Session
		atMost(t, "reads for the first session", p.cost(func() {
			for s, err := range p.All(bg) {
				first = must(s, err)
				break
			}
		}).reads, 2)
		check(writings["Save"](first))
		equal(t, "a listed session's change", must(colour.Get(must(p.Lookup(bg, first.ID())))), "blue")
		check(first.Destroy(bg))
		equal(t, "Count", must(p.Count(bg)), 99)
	})
}
