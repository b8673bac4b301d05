// Package userindex keeps a list of each user's sessions, so that listing, limiting
// and revoking them costs that user's sessions, whatever the size of the store.
package userindex

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Index is the users' lists of one realm. It is a [session.UserIndex].
type Index struct {
	lists    *table.Table[list]
	sessions *session.Table
	realm    record.Realm
	tag      realmTag
	limit    int
	end      session.EndFunc
}

type listRow = table.Row[list]

// New returns an Index that lets a user have limit sessions. It ends sessions with
// end, which must leave the lists alone.
func New(sessions *session.Table, realm record.Realm, limit int, end session.EndFunc) *Index {
	return &Index{table.New(sessions.DB, schema), sessions, realm, tagOf(realm.ID()), limit, end}
}

func (x *Index) read(ctx context.Context, user string) (listRow, error) {
	return x.lists.Read(ctx, wire.UserListKey(user))
}

func (x *Index) update(ctx context.Context, user string, base listRow, apply func(l *list, now int64) error) (listRow, error) {
	return x.lists.Update(ctx, wire.UserListKey(user), base, table.Edit[list]{Apply: apply})
}

// Add puts a session that is logging in at the end of its user's list.
//
// The list is written before the session is bound, and again by confirm, each time
// with a new stamp. A revocation that came in between found the session unbound; the
// second write undoes or defeats its removal of the entry.
func (x *Index) Add(ctx context.Context, user, id string, until int64) (confirm func(context.Context, *record.Record) error, err error) {
	row, err := x.update(ctx, user, listRow{}, func(l *list, now int64) error {
		*l = l.withLast(idOf(id), x.tag, until, now)
		return nil
	})
	return func(ctx context.Context, r *record.Record) error {
		row, err := x.restamp(ctx, user, row, idOf(id), r)
		if err != nil {
			return err
		}
		return x.enforceLimit(ctx, user, row)
	}, err
}

// restamp confirms the entry of a session that is now bound. It keeps its place, so
// that parallel logins agree on which is the oldest. If it has gone, its session may
// have been ended, so it comes back as one that is not known to be alive.
func (x *Index) restamp(ctx context.Context, user string, base listRow, id sessionID, r *record.Record) (listRow, error) {
	return x.update(ctx, user, base, func(l *list, now int64) error {
		until := millis.Later(r.Listing.Until, r.ListUntil(now))
		i := l.index(id)
		if i < 0 {
			*l = l.withLast(id, x.tag, until, now)
			return nil
		}
		*l = l.with(i, func(e *entry) {
			e.stamp, e.keepUntil, e.aliveUntil = newStamp(), millis.Later(e.keepUntil, withMargin(until, now)), r.Deadline()
		})
		return nil
	})
}

// Verify returns the proof that r needs, and extends its entry if that is running out.
// A session that its user's list lacks could not be revoked, so it ends.
func (x *Index) Verify(ctx context.Context, id string, r *record.Record) (proof record.Listing, err error) {
	_, err = x.update(ctx, string(r.User), listRow{}, func(l *list, now int64) error {
		i := l.index(idOf(id))
		if i < 0 {
			return record.ErrEnded
		}
		if proof = (record.Listing{At: now, Until: r.Listing.Until}); proof.Covers(r, now) {
			return table.ErrUnchanged
		}
		proof.Until = r.ListUntil(now)
		*l = l.with(i, func(e *entry) { e.keepUntil = millis.Later(e.keepUntil, withMargin(proof.Until, now)) })
		return nil
	})
	if errors.Is(err, record.ErrEnded) {
		e := record.Ending{Reason: record.Revoked, Holder: &record.Holder{Logins: r.Logins}}
		err = cmp.Or(x.end(ctx, id, session.Row{}, e), record.ErrEnded)
	}
	if err != nil {
		return record.Listing{}, err
	}
	return proof, nil
}

// NoteDeadline notes that a session may now end sooner, so that it does not count
// against its user's limit after that.
func (x *Index) NoteDeadline(ctx context.Context, id string, r *record.Record) error {
	_, err := x.update(ctx, string(r.User), listRow{}, func(l *list, _ int64) error {
		i := l.index(idOf(id))
		if i < 0 {
			return table.ErrUnchanged
		}
		*l = l.with(i, func(e *entry) { e.aliveUntil = millis.Earlier(e.aliveUntil, r.Deadline()) })
		return nil
	})
	return err
}

// Remove drops the entry of a session that has ended.
func (x *Index) Remove(ctx context.Context, user, id string) error {
	return x.remove(ctx, user, listRow{}, func(e entry) bool { return e.id == idOf(id) })
}

func (x *Index) remove(ctx context.Context, user string, base listRow, drop func(entry) bool) error {
	_, err := x.update(ctx, user, base, func(l *list, _ int64) error {
		if !slices.ContainsFunc(*l, drop) {
			return table.ErrUnchanged
		}
		*l = l.without(drop)
		return nil
	})
	return err
}

// Found is a live session of a user's.
type Found struct {
	ID  string
	Row session.Row
}

// Sessions returns a user's live sessions, oldest login first. A damaged record is
// reported and left out.
func (x *Index) Sessions(ctx context.Context, user string) ([]*Found, error) {
	row, err := x.read(ctx, user)
	if err != nil {
		return nil, err
	}
	found, err := x.readSessions(ctx, user, row.Value, x.tag.covers)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(f *Found) bool { return f == nil || !x.realm.Covers(&f.Row.Value) }), nil
}

// readSessions reads the entries that want picks. The result is parallel to the list,
// with nil where there is no live session of that user id.
func (x *Index) readSessions(ctx context.Context, user string, l list, want func(entry) bool) ([]*Found, error) {
	found := make([]*Found, len(l))
	wanted := func(yield func(int, string) bool) {
		for i, e := range l {
			if want(e) && !yield(i, e.id.String()) {
				return
			}
		}
	}
	return found, table.InParallel(wanted, func(i int, id string) error {
		row, err := x.sessions.Read(ctx, id)
		if errors.Is(err, store.ErrCorrupt) {
			x.sessions.Report(ctx, err)
			return nil
		}
		if err == nil && row.Value.Alive(clock.NowMillis()) && string(row.Value.User) == user {
			found[i] = &Found{id, row}
		}
		return err
	})
}
