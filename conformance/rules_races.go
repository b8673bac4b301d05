package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/store"
)

// These rules aim a write between the two steps that a backend may take: a look and then a
// removal, or a write and then its index entry.
var raceRules = []Rule{
	{"Races/ExpiredCreate", "Of simultaneous Creates over an expired record, exactly one succeeds.", func(c *trial) {
		c.overExpired(func(handles []*handle, old store.Record, stagger func()) store.Record {
			records, errs := make([]store.Record, 4), make([]error, 4)
			c.together(len(errs), func(i int) {
				stagger()
				records[i] = dueRecord(old.Key, fmt.Sprint("writer ", i))
				errs[i] = errOf(c.tryCreate(c.ctx, handles[i%2], records[i]))
			})
			winner := max(slices.Index(errs, nil), 0)
			c.ok(call("Create", old.Key), errs[winner])
			for _, err := range slices.Delete(errs, winner, winner+1) {
				c.is("a second simultaneous "+call("Create", old.Key)+" over an expired record", err, store.ErrExists)
			}
			return records[winner]
		})
	}},
	{"Races/ExpiredGet", "A Get that removes an expired record spares one that has just taken its place.", func(c *trial) {
		c.besideCreate(func(h *handle, old store.Record) error { return errOf(h.Get(c.ctx, old.Key)) })
	}},
	{"Races/ExpiredWrite", "A Replace or Delete that finds its record expired spares one that has just taken its place.", func(c *trial) {
		var calls atomic.Int64
		c.besideCreate(func(h *handle, old store.Record) error {
			if calls.Add(1)%2 == 0 {
				return h.Delete(c.ctx, old.Key, old.Version)
			}
			return errOf(c.tryReplace(c.ctx, h, old))
		})
	}},
	{"Races/ExpiredListing", "A Scan, Due or Purge that removes an expired record spares one that has just taken its place.", func(c *trial) {
		for _, sweep := range []func(*handle){
			func(h *handle) { c.collect(scanAll(c.ctx, h)) },
			func(h *handle) { c.collect(dueNow(c.ctx, h)) },
			func(h *handle) { c.purge(h) },
		} {
			c.besideSweep(sweep)
		}
	}},
	{"Races/DueIndex", "A write that takes a record out of Due does not hide one that has just been made due under its key.", func(c *trial) {
		handles := []*handle{c.s, c.twin()}
		leave := []func(store.Record){
			func(r store.Record) { c.remove(c.s, r.Key, r.Version) },
			func(r store.Record) { c.remove(c.s, r.Key, 0) },
			func(r store.Record) {
				c.ok(call("Replace", r.Key), errOf(c.tryReplace(c.ctx, c.s, at(r.Version, record(r.Key, "not due")))))
			},
		}
		c.rounds(func(keys []string) []store.Record {
			fresh := make([]store.Record, len(keys))
			c.few(len(keys), func(i int) {
				old := c.create(c.s, dueRecord(keys[i], "old"))
				fresh[i] = old
				fresh[i].Value, fresh[i].Version = []byte("new"), 0
				c.together(2, func(role int) {
					if role == 0 {
						leave[i%len(leave)](old)
						return
					}
					c.follow(handles[i%2], old.Version, fresh[i], i%len(leave) < 2)
				})
			})
			return fresh
		})
	}},
}

// follow stores r the moment that the record at version old has been deleted, or replaced.
func (c *trial) follow(h *handle, old store.Version, r store.Record, deleted bool) {
	for ; ; runtime.Gosched() {
		c.proceed()
		if deleted {
			if err := errOf(c.tryCreate(c.ctx, h, r)); !errors.Is(err, store.ErrExists) {
				c.ok(call("Create", r.Key), err)
				return
			}
		} else if v := c.get(h, r.Key).Version; v != old {
			c.replace(h, at(v, r))
			return
		}
	}
}

// rounds plays races on new keys, each of which must end with the due record that play
// returns for it. A fast store has narrow gaps between its steps, and gets more rounds.
func (c *trial) rounds(play func(keys []string) []store.Record) {
	const size, least = 48, 500 * time.Millisecond
	for round, start := 0, now(); round == 0 || now().Sub(start) < least; round++ {
		keys := make([]string, size<<min(2*round, 4))
		for i := range keys {
			keys[i] = fmt.Sprint("race-", store.NewVersion())
		}
		want := play(keys)
		c.forEach(len(want), func(i int) {
			source := call("Get", want[i].Key) + ", after a write that succeeded,"
			r, err := c.s.Get(c.ctx, want[i].Key)
			c.ok(source, err)
			c.same(source, r, want[i])
		})
		c.lists(dueNow(c.ctx, c.s), byKey(want...))
		c.forEach(len(keys), func(i int) { c.remove(c.s, keys[i], 0) })
		c.forget(c.s, keys)
	}
}

// few is forEach with so few calls at a time that each race has the store almost to itself.
func (c *trial) few(n int, f func(i int)) {
	const width = 4
	c.together(width, func(first int) {
		for i := first; i < n; i += width {
			f(i)
		}
	})
}

// overExpired plays a race over each of many expired records. stagger waits for a random
// part of the time that a few calls take.
func (c *trial) overExpired(race func(handles []*handle, old store.Record, stagger func()) store.Record) {
	handles := []*handle{c.s, c.twin()}
	c.rounds(func(keys []string) []store.Record {
		old, fresh, stagger := c.expired(c.s, keys...), make([]store.Record, len(keys)), c.stagger()
		c.few(len(keys), func(i int) { fresh[i] = race(handles, at(old[keys[i]], record(keys[i], "revived")), stagger) })
		return fresh
	})
}

func (c *trial) stagger() func() {
	start := time.Now()
	c.lacks(c.s, "missing")
	span := 3*time.Since(start) + 1
	return func() {
		// A sleep would be too coarse.
		for until := time.Now().Add(rand.N(span)); time.Now().Before(until); {
			runtime.Gosched()
		}
	}
}

// besideCreate sets calls that meet an expired record against a Create under its key.
func (c *trial) besideCreate(rival func(h *handle, old store.Record) error) {
	c.overExpired(func(handles []*handle, old store.Record, stagger func()) store.Record {
		fresh := dueRecord(old.Key, "new")
		c.together(4, func(role int) {
			if stagger(); role == 0 {
				c.put(handles[0], fresh)
			} else if err := rival(handles[role%2], old); !isRefusal(err) {
				c.ok(call("a call beside Create", old.Key), err)
			}
		})
		return fresh
	})
}

// besideSweep creates records over expired ones while a call goes through them all.
func (c *trial) besideSweep(sweep func(*handle)) {
	twin := c.twin()
	c.rounds(func(keys []string) []store.Record {
		c.expired(c.s, keys...)
		fresh, stagger := make([]store.Record, len(keys)), c.stagger()
		c.together(3, func(role int) {
			if role > 0 {
				stagger()
				sweep(twin)
				return
			}
			c.forEach(len(keys), func(i int) {
				stagger()
				fresh[i] = dueRecord(keys[i], "new")
				c.put(c.s, fresh[i])
			})
		})
		return fresh
	})
}
