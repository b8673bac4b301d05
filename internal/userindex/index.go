// Package userindex keeps a list of each user's sessions, so that listing, limiting
// and revoking them costs that user's sessions, whatever the size of the store.
package userindex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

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
	policy   *record.Policy
	tag      realmTag
	limit    int
	end      session.EndFunc
	adding   sync.Map           // the users for whom Add is running
	trims    singleflight.Group // by user
}

type listRow = table.Row[list]

// New returns an Index that lets a user have limit sessions. It ends sessions with
// end, which must leave the lists alone.
func New(sessions *session.Table, p *record.Policy, limit int, end session.EndFunc) *Index {
	return &Index{lists: table.New(sessions.DB, schema), sessions: sessions, policy: p, tag: tagOf(p.Realm.ID()), limit: limit, end: end}
}

func (x *Index) read(ctx context.Context, user string) (listRow, error) {
	return x.lists.Read(ctx, wire.UserListKey(user))
}

func (x *Index) update(ctx context.Context, user string, base listRow, apply func(l *list, now int64) error) (listRow, error) {
	// A long list costs too much to write for each writer to try its luck alone.
	long := len(base.Value) > table.Parallelism
	return x.lists.Update(ctx, wire.UserListKey(user), base, table.Edit[list]{Apply: apply, Contended: long})
}

// Verify returns the proof that r needs, and extends its entry if that is running out.
// A session that its user's list lacks could not be revoked, so it ends.
func (x *Index) Verify(ctx context.Context, id string, r *record.Record) (proof record.Listing, err error) {
	_, err = x.update(ctx, string(r.User), listRow{}, func(l *list, now int64) error {
		i := l.index(idOf(id))
		if i < 0 {
			return record.ErrEnded
		}
		// A failover may have lost the entry's last extension, and kept the session's note of it.
		proof = record.Listing{At: now, Until: millis.Earlier(r.Listing.Until, (*l)[i].keepUntil)}
		if proof.Covers(r, now) {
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
	l := row.Value.without(func(e entry) bool { return !x.tag.covers(e) })
	found := make([]*Found, len(l))
	err = table.InParallel(slices.All(l), func(i int, e entry) (err error) {
		found[i], err = x.readSession(ctx, user, e)
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(f *Found) bool { return f == nil || !x.policy.Realm.Covers(&f.Row.Value) }), nil
}

// readSession returns an entry's session, or nil if that is not a live one of the user's.
func (x *Index) readSession(ctx context.Context, user string, e entry) (*Found, error) {
	id := e.id.String()
	row, err := x.sessions.Read(ctx, id)
	if errors.Is(err, store.ErrCorrupt) {
		x.sessions.Report(ctx, err)
		return nil, nil
	}
	if err != nil || !row.Value.Alive(clock.NowMillis()) || string(row.Value.User) != user {
		return nil, err
	}
	return &Found{id, row}, nil
}
