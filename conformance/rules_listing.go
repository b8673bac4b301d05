package conformance

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

var listingRules = []Rule{
	{"Scan/Records", "Scan yields each record as Get returns it, and none that was deleted.", func(c *trial) {
		c.lists(scanAll(c.ctx, c.s), nil)
		old := c.create(c.s, dueRecord("replaced", "first"))
		want := byKey(
			c.create(c.s, dueRecord("due", "value")),
			c.create(c.s, store.Record{Key: "timeless"}),
			c.replace(c.s, at(old.Version, record("replaced", "second"))),
		)
		c.remove(c.s, "deleted", c.create(c.s, record("deleted", "value")).Version)
		c.lists(scanAll(c.ctx, c.s), want)
	}},
	{"Scan/Prefix", "Scan yields the keys that start with its prefix, which is plain text and no pattern.", func(c *trial) {
		keys := []string{"a", "ab", "abc", "aB", "ac", "a*", "a*c", "a?", "a%", "a_", `a[b]\c`, "a~", "a~~", "b", "xab"}
		all := c.fill(c.s, len(keys), func(i int) store.Record { return record(keys[i], "value") })
		for _, prefix := range []string{"ab", "a*", "a?", "a%", "a_", `a[b]\`, "a~", "a é"} {
			want := maps.Clone(all)
			maps.DeleteFunc(want, func(key string, _ store.Record) bool { return !strings.HasPrefix(key, prefix) })
			c.lists(scan(c.ctx, c.s, prefix), want)
		}
	}},
	{"Scan/Break", "A loop over Scan or Due may be left early.", func(c *trial) {
		want := c.fill(c.s, 4, func(i int) store.Record { return dueRecord(fmt.Sprint("key", i), "value") })
		for _, list := range listers {
			l := list(c.ctx, c.s)
			for r, err := range l.seq {
				c.ok(l.name, err)
				c.same(l.name, r, want[r.Key])
				break
			}
		}
		c.remove(c.s, "key0", 0)
		delete(want, "key0")
		c.lists(scanAll(c.ctx, c.s), want)
	}},
	{"Scan/CallsInBody", "The body of a loop over Scan or Due may call any method of the store.", func(c *trial) {
		for _, list := range listers {
			want := byKey(c.create(c.s, dueRecord("key", "value")))
			l := list(c.ctx, c.s)
			for _, err := range l.seq {
				c.ok(l.name, err)
				c.lists(list(c.ctx, c.s), want)
				c.purge(c.s)
				r := c.replace(c.s, c.create(c.s, record("other", strings.Repeat("grow", 16<<10))))
				c.remove(c.s, r.Key, r.Version)
			}
			c.remove(c.s, "key", 0)
		}
	}},
	{"Due/Selects", "Due yields the records whose Due is set and not after the time given, to the millisecond, and leaves them due.", func(c *trial) {
		moment := now().Add(time.Hour).Truncate(time.Second).Add(500 * time.Millisecond)
		dueAt := func(key string, t time.Time) store.Record {
			r := record(key, "value")
			r.Due = t
			return c.create(c.s, r)
		}
		dueAt("never", time.Time{})
		dueAt("after", moment.Add(time.Millisecond))
		exact := dueAt("exact", moment)
		want := byKey(dueAt("1970", time.Unix(1, 0)), dueAt("before", moment.Add(-time.Millisecond)))
		c.lists(due(c.ctx, c.s, moment.Add(-time.Millisecond)), want)
		want[exact.Key] = exact
		c.lists(due(c.ctx, c.s, moment), want)
		c.lists(dueNow(c.ctx, c.s), byKey(want["1970"]))
	}},
	{"Due/FollowsWrites", "Due follows each write that sets, moves or clears a due time, and no write that was refused.", func(c *trial) {
		past, soon, late := now().Add(-time.Hour), now().Add(time.Hour), now().Add(2*time.Hour)
		move := func(key string, from, to time.Time) store.Record {
			r := record(key, "value")
			r.Due = from
			r = c.create(c.s, r)
			r.Due = to
			return c.replace(c.s, r)
		}
		want := byKey(move("set", time.Time{}, past), move("earlier", late, past), move("refused", past, past))
		later := move("later", past, soon)
		move("cleared", past, time.Time{})
		c.remove(c.s, "deleted", move("deleted", past, past).Version)
		c.remove(c.s, "recreated", move("recreated", past, past).Version)
		c.put(c.s, record("recreated", "not due"))
		wrong := want["refused"].Version ^ 1<<40
		c.is("Create", errOf(c.tryCreate(c.ctx, c.s, record("refused", ""))), store.ErrExists)
		c.is("Replace", errOf(c.tryReplace(c.ctx, c.s, at(wrong, record("refused", "")))), store.ErrConflict)
		c.is("Delete", c.s.Delete(c.ctx, "refused", wrong), store.ErrConflict)
		c.is("Create", errOf(c.tryCreate(c.ctx, c.s, dueRecord("cleared", ""))), store.ErrExists)
		c.lists(dueNow(c.ctx, c.s), want)
		want[later.Key] = later
		c.lists(due(c.ctx, c.s, soon), want)
	}},
}

// The counts are just over the page sizes that backends choose.
var longLoopRules = []Rule{
	{"Scan/UnderWrites", "Scan yields every record that lives throughout, however many there are, however slow the loop and whatever is written meanwhile.", func(c *trial) {
		c.longLoop(scanAll, 1030, time.Time{})
	}},
	{"Due/UnderWrites", "Due yields every record that is due throughout, however many share one time, however slow the loop and whatever is written meanwhile.", func(c *trial) {
		c.longLoop(dueNow, 520, now().Add(-time.Minute))
	}},
	{"Scan/PastExpired", "Scan goes on past any number of expired records.", func(c *trial) {
		want := c.amidExpired()
		c.lists(scanAll(c.ctx, c.s), want)
	}},
	{"Due/PastExpired", "Due goes on past any number of expired records.", func(c *trial) {
		want := c.amidExpired()
		c.lists(dueNow(c.ctx, c.s), want)
	}},
	{"Purge/AllPages", "One Purge removes any number of expired records.", func(c *trial) {
		want := c.amidExpired()
		if first, second := c.purge(c.s), c.purge(c.s); second != 0 {
			c.failf("Purge returned %d, and a second Purge %d; want 0", first, second)
		}
		c.lists(scanAll(c.ctx, c.s), want)
	}},
}

// amidExpired leaves over a page of expired records, and returns the live ones, which lie
// after them by key and by due time.
func (c *trial) amidExpired() map[string]store.Record {
	const life = 100 * time.Millisecond
	live := c.fill(c.s, 8, func(i int) store.Record {
		r := dueRecord(fmt.Sprint("live-", i), "value")
		r.Due = now().Add(-time.Second)
		return r
	})
	c.forEach(1030, func(i int) { c.put(c.s, expiring(fmt.Sprintf("expired-%04d", i), now().Add(life))) })
	c.sleepUntil(now().Add(life))
	return live
}

// longLoop lists n records while it deletes some that it has seen, as a cleaner
// does, and while another goroutine rewrites some and adds and removes others.
func (c *trial) longLoop(list func(context.Context, *handle) listing, n int, dueTime time.Time) {
	nth := func(kind string, i int) store.Record {
		r := record(fmt.Sprintf("%04d-%s", i, kind), fmt.Sprint("value", i))
		r.Due = dueTime
		return r
	}
	want := c.fill(c.s, n, func(i int) store.Record { return nth("stable", i) })
	const rewritten = 16
	maps.Copy(want, c.fill(c.s, rewritten, func(i int) store.Record { return nth("rewritten", i*n/rewritten) }))

	l, got := list(c.ctx, c.s), map[string]store.Record{}
	c.together(2, func(role int) {
		if role == 0 {
			for i := range rewritten {
				passing := c.create(c.s, nth("passing", i*n/rewritten))
				c.replace(c.s, c.get(c.s, nth("rewritten", i*n/rewritten).Key))
				c.remove(c.s, passing.Key, passing.Version)
			}
			return
		}
		for r, err := range l.seq {
			c.ok(l.name, err)
			if _, again := got[r.Key]; again || strings.HasSuffix(r.Key, "passing") {
				continue
			}
			got[r.Key] = r
			if len(got) == 1 {
				// A timeout bounds each round trip, and not the whole loop.
				c.sleepUntil(now().Add(dsn.DefaultReadTimeout + 50*time.Millisecond))
			}
			if len(got)%50 == 1 && strings.HasSuffix(r.Key, "stable") {
				c.remove(c.s, r.Key, r.Version)
			}
		}
	})
	c.sameSet(l.name, got, want)
}
