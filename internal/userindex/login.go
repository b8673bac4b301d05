package userindex

import (
	"context"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
)

// Add puts a session that is logging in at the end of its user's list.
//
// The list is written before the session is bound, and again by confirm, each time
// with a new stamp. A revocation that came in between found the session unbound; the
// second write undoes or defeats its removal of the entry.
//
// The limit's calls go beside those two writes, and so cost the login no time.
func (x *Index) Add(ctx context.Context, user, id string, until int64) (confirm func(context.Context, *record.Record) error, err error) {
	var before, row listRow
	// Parallel logins share their reads and writes, and leave the limit to trim.
	_, parallel := x.adding.LoadOrStore(user, nil)
	if !parallel {
		defer x.adding.Delete(user)
	}
	if parallel = parallel || x.lists.Contended(wire.UserListKey(user)); !parallel {
		if before, err = x.read(ctx, user); err != nil {
			return nil, err
		}
	}
	joining := idOf(id)
	add := func() (err error) {
		row, err = x.lists.Update(ctx, wire.UserListKey(user), before, table.Edit[list]{Contended: parallel, Apply: func(l *list, now int64) error {
			*l = l.withLast(joining, x.tag, until, now)
			return nil
		}})
		return err
	}
	var v review
	if len(before.Value) < x.limit {
		err = add()
	} else {
		err = table.Together(add, func() (err error) {
			v, err = x.review(ctx, user, before.Value.withLast(joining, x.tag, until, clock.NowMillis()), joining)
			return err
		})
	}
	return func(ctx context.Context, r *record.Record) error { return x.confirm(ctx, user, row, joining, r, v) }, err
}

// confirm restamps the entry of a session that is now bound, and ends those that v has
// found to be in its way. Their entries are left for the next login to drop.
func (x *Index) confirm(ctx context.Context, user string, row listRow, id sessionID, r *record.Record, v review) (err error) {
	restamp := func() (err error) {
		row, err = x.update(ctx, user, row, func(l *list, now int64) error {
			*l = v.tidied(*l).confirmed(id, x.tag, millis.Later(r.Listing.Until, r.ListUntil(now)), r.Deadline(), now)
			return nil
		})
		return err
	}
	if len(v.victims) == 0 {
		err = restamp()
	} else {
		err = table.Together(restamp, func() error { return x.endVictims(ctx, user, v) })
	}
	// Of parallel logins, the last to restamp sees all the others.
	if v.noteEnded(); err != nil || x.excess(row.Value, v) <= 0 {
		return err
	}
	return x.trim(ctx, user)
}
