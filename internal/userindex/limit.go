package userindex

import (
	"context"
	"errors"
	"slices"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
)

// review is what a look at a user's sessions has shown of their limit. It holds for the
// very entries that were read: a later one for the same id may be of a later login.
type review struct {
	findings map[entry]finding
	victims  list // the oldest sessions past the limit
}

type finding struct {
	live *Found // nil if the entry has no live session of that user's
	gone bool   // and never will have
}

// counts reports whether an entry counts against the limit, as far as v knows.
func (x *Index) counts(e entry, v review) bool {
	f, read := v.findings[e]
	return x.tag.covers(e) && (!read || f.live != nil && x.policy.Realm.Covers(&f.live.Row.Value))
}

// excess returns how far a list may be past the limit.
func (x *Index) excess(l list, v review) int {
	n := -x.limit
	for _, e := range l {
		if x.counts(e, v) {
			n++
		}
	}
	return n
}

// review finds the sessions that a list has too many of. Those that have ended do not
// count, nor do other realms'. The one that is joining does, although it is not yet bound.
func (x *Index) review(ctx context.Context, user string, l list, joining sessionID) (v review, err error) {
	excess, now := x.excess(l, v), clock.NowMillis()
	if excess <= 0 {
		return v, nil
	}
	// The entry of a session that has logged out stays for a moment. So a list is read whole
	// if that takes one round trip, and otherwise where a session may have ended, or may have to.
	var toRead list
	for _, e := range l {
		mayHaveEnded := millis.Passed(e.aliveUntil, now) || e.realm == 0
		if x.tag.covers(e) && e.id != joining && (x.limit <= table.Parallelism || len(toRead) < excess || mayHaveEnded) {
			toRead = append(toRead, e)
		}
	}
	found, unreadable := make([]*Found, len(toRead)), make([]bool, len(toRead))
	err = table.InParallel(slices.All(toRead), func(i int, e entry) (err error) {
		found[i], err = x.readSession(ctx, user, e)
		unreadable[i] = table.Unreadable(err)
		return err
	})
	if err != nil && !table.Unreadable(err) {
		return v, err
	}
	v.findings = make(map[entry]finding, len(toRead))
	for i, e := range toRead {
		// Dropped, a login's entry would come back in another place, and parallel logins
		// would disagree on which is the oldest.
		if !unreadable[i] {
			v.findings[e] = finding{found[i], found[i] == nil && !e.loggingIn(now)}
		}
	}
	excess = x.excess(l, v)
	for _, e := range toRead {
		if len(v.victims) < excess && x.counts(e, v) {
			v.victims = append(v.victims, e)
		}
	}
	return v, nil
}

// endVictims ends the sessions past the limit, but for any that has logged in again.
func (x *Index) endVictims(ctx context.Context, user string, v review) error {
	return table.InParallel(slices.All(v.victims), func(_ int, e entry) error {
		var base session.Row
		ending := record.Ending{Reason: record.Limit, User: user, TidyLater: true}
		if f := v.findings[e].live; f != nil {
			base, ending.Holder = f.Row, &record.Holder{Logins: f.Row.Value.Logins}
		}
		if _, err := record.DidEnd(x.end(ctx, e.id.String(), base, ending)); !errors.Is(err, record.ErrReplaced) {
			return err
		}
		return nil
	})
}

func (v review) noteEnded() {
	for _, e := range v.victims {
		v.findings[e] = finding{gone: true}
	}
}

// tidied returns l with what v has found, which spares the next review some reading.
func (v review) tidied(l list) list {
	if len(v.findings) == 0 {
		return l
	}
	next := make(list, 0, len(l))
	for _, e := range l {
		f := v.findings[e]
		if f.live != nil && !slices.Contains(v.victims, e) {
			e.aliveUntil, e.realm = f.live.Row.Value.Deadline(), tagOf(f.live.Row.Value.RealmID())
		}
		if !f.gone {
			next = append(next, e)
		}
	}
	return next
}

// trim ends a user's oldest sessions past the limit. Parallel callers share the work.
func (x *Index) trim(ctx context.Context, user string) (err error) {
	// One that was already under way may have missed the caller's login. The next has not.
	for own, tries := false, 0; !own && tries < 2; tries++ {
		_, err, _ = x.trims.Do(user, func() (any, error) {
			own = true
			return nil, panics.Catch(func() error { return x.trimNow(x.lists.Detach(ctx), user) })
		})
	}
	return panics.Resume(err)
}

func (x *Index) trimNow(ctx context.Context, user string) error {
	row, err := x.read(ctx, user)
	if err != nil {
		return err
	}
	v, err := x.review(ctx, user, row.Value, sessionID{})
	if err != nil || len(v.findings)+len(v.victims) == 0 {
		return err
	}
	if err := x.endVictims(ctx, user, v); err != nil {
		return err
	}
	v.noteEnded()
	_, err = x.update(ctx, user, row, func(l *list, _ int64) error {
		*l = v.tidied(*l)
		return nil
	})
	return err
}
