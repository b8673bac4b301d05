package userindex

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// Revoke ends a user's sessions, but for the one whose id is except, and returns how
// many. It completes even if ctx is cancelled.
func (x *Index) Revoke(ctx context.Context, user, except string) (int, error) {
	ctx = x.lists.Detach(ctx)
	row, err := x.read(ctx, user)
	if err != nil {
		return 0, err
	}
	targets := row.Value.without(func(e entry) bool { return string(e.id[:]) == except || !x.tag.covers(e) })
	return x.endListed(ctx, user, row, targets, record.Revoked)
}

// endListed ends some of a user's sessions, and then drops their entries. An entry
// that a login has restamped meanwhile stays: its session may have been bound after
// it was looked at.
func (x *Index) endListed(ctx context.Context, user string, base listRow, targets list, reason record.Reason) (int, error) {
	var n atomic.Int64
	done := slices.Clone(targets)
	err := table.InParallel(slices.All(targets), func(i int, e entry) error {
		err := x.end(ctx, e.id.String(), session.Row{}, record.Ending{Reason: reason, User: user})
		switch {
		case err == nil:
			n.Add(1)
		case errors.Is(err, record.ErrOtherRealm):
			done[i] = entry{}
		case errors.Is(err, store.ErrCorrupt):
			return x.sessions.Remove(ctx, e.id.String(), 0)
		}
		_, err = record.DidEnd(err)
		return err
	})
	if err == nil && len(done) > 0 {
		err = x.remove(x.lists.Detach(ctx), user, base, done.hasUnchanged())
	}
	return int(n.Load()), err
}

// enforceLimit ends a user's oldest sessions past the limit. Those that have timed
// out do not count, nor do other realms', so the ones that may be either are read first.
func (x *Index) enforceLimit(ctx context.Context, user string, row listRow) error {
	if len(row.Value) <= x.limit {
		return nil
	}
	own := row.Value.without(func(e entry) bool { return !x.tag.covers(e) })
	if len(own) <= x.limit {
		return nil
	}
	now := clock.NowMillis()
	uncertain := func(e entry) bool { return millis.Passed(e.aliveUntil, now) || e.realm == 0 }
	found, err := x.readSessions(ctx, user, own, uncertain)
	if err != nil {
		return err
	}
	live, dead := make(list, 0, len(own)), list(nil)
	// What was read holds for these very entries. A later one for the same id may have
	// been written after its session ended.
	learnt := map[entry]*record.Record{}
	for i, e := range own {
		switch f := found[i]; {
		case f != nil:
			learnt[e] = &f.Row.Value
			if x.realm.Covers(&f.Row.Value) {
				live = append(live, e)
			}
		case !uncertain(e):
			live = append(live, e)
		case millis.Passed(e.aliveUntil, now-2*millis.Minute):
			// A newer entry may be a login under way. Dropped, it would come back in
			// another place, and parallel logins would disagree on which is the oldest.
			dead = append(dead, e)
		}
	}
	if len(dead)+len(learnt) > 0 {
		isDead := dead.hasUnchanged()
		row, err = x.update(ctx, user, row, func(l *list, _ int64) error {
			*l = l.without(isDead)
			for i, e := range *l {
				if r := learnt[e]; r != nil {
					(*l)[i].aliveUntil, (*l)[i].realm = r.Deadline(), tagOf(r.RealmID())
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	_, err = x.endListed(ctx, user, row, live[:max(0, len(live)-x.limit)], record.Limit)
	return err
}

// Removals gathers ended sessions, so that a user's list is rewritten once for many.
type Removals struct {
	index *Index
	mu    sync.Mutex
	users map[string]bool
	ids   map[sessionID]bool
}

// maxRemovals bounds the memory of a Removals.
const maxRemovals = 10_000

// Removals returns an empty batch. Call Flush at the end.
func (x *Index) Removals() *Removals {
	return &Removals{index: x, users: map[string]bool{}, ids: map[sessionID]bool{}}
}

// Add notes that a user's session has ended.
func (b *Removals) Add(ctx context.Context, user, id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users[user], b.ids[idOf(id)] = true, true
	if len(b.ids) < maxRemovals {
		return nil
	}
	return b.flush(ctx)
}

// Flush drops the entries that have been gathered. A failure is only reported, since
// they also expire.
func (b *Removals) Flush(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.index.lists.Report(ctx, b.flush(b.index.lists.Detach(ctx)))
}

func (b *Removals) flush(ctx context.Context) error {
	defer clear(b.users)
	defer clear(b.ids)
	return table.InParallel(maps.All(b.users), func(user string, _ bool) error {
		return b.index.remove(ctx, user, listRow{}, func(e entry) bool { return b.ids[e.id] })
	})
}
