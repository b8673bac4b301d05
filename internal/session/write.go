package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// ErrHeaderSent means that a new token could not reach the client, so none was made.
var ErrHeaderSent = errors.New("sojourn: the response's header has left, so a new token cannot be sent: start, rotate or log in before the first write")

var errUnlisted = errors.New("sojourn: the user's list must be read first")

// Save stores the pending changes.
func (h *Handle) Save(ctx context.Context) error {
	if h.req != nil {
		ctx = h.svc.Sessions.Detach(ctx)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.save(ctx, nil)
}

// save stores the pending changes. If there is an event, the same write applies it
// first; it reports whether it has changed the record.
func (h *Handle) save(ctx context.Context, event func(*record.Record, int64) bool) error {
	dirty, err := h.dirty()
	if err != nil || !dirty && h.state == unsaved {
		return err
	}
	err = h.noteResult(h.write(ctx, Edit{Apply: func(r *record.Record, now int64) error {
		if changed := event != nil && event(r, now); !changed && !dirty {
			return table.ErrUnchanged
		}
		if h.pending.timeouts {
			r.Choose(h.svc.Policy, h.chosen)
		}
		return merge(r, h.pending.changes)
	}}))
	if err == nil {
		if h.pending.timeouts && h.row.Value.Persistent {
			h.owes = max(h.owes, owesExpiry)
		}
		h.pending.stored()
	}
	h.tooLarge = errors.Is(err, store.ErrTooLarge)
	return err
}

func merge(r *record.Record, changes map[string]record.Change) error {
	if err := r.Merge(changes); err != nil {
		return fmt.Errorf("%w: %w", err, store.ErrTooLarge)
	}
	return nil
}

// noteResult notes the result of a write that its caller is about to be told of.
func (h *Handle) noteResult(err error) error {
	switch {
	case err == nil:
		h.failure = nil
	case errors.Is(err, record.ErrEnded):
		h.dropChanges() // The caller now knows that they are lost.
	case !errors.Is(err, table.ErrStale) && !errors.Is(err, store.ErrTooLarge) && !errors.Is(err, ErrHeaderSent):
		h.failure = err
	}
	return err
}

func (h *Handle) reportUnlessEnded(ctx context.Context, err error) {
	if !errors.Is(err, record.ErrEnded) {
		h.svc.Sessions.Report(ctx, err)
	}
}

// write applies an edit to the session's record, with any touch that is due, or
// starts the session with it. Only a new id is ever created, so no write brings an
// ended session back.
func (h *Handle) write(ctx context.Context, e Edit) error {
	if err := h.state.err(); err != nil {
		return err
	}
	if h.state == unsaved {
		return h.create(ctx, e.Apply)
	}
	return h.update(ctx, e, h.use(clock.NowMillis()))
}

// update applies an edit to a live session's record, and records a use with it.
func (h *Handle) update(ctx context.Context, e Edit, use record.Use) error {
	var (
		p, holder, change = h.svc.Policy, h.holder(), e.Apply
		unlisted          *record.Record
		endsSooner        bool
	)
	e.Apply = func(r *record.Record, now int64) error {
		if err := r.Check(holder, now); err != nil {
			return err
		}
		deadline, loaded := r.Deadline(), false
		if h.auth.unrecorded {
			if loaded, _ = r.Load(p, holder.Shown, h.auth.arrived, use.At); r.Ended != "" {
				return nil
			}
		}
		err := change(r, now)
		if err != nil && !errors.Is(err, table.ErrUnchanged) {
			return err
		}
		use.WithSave = err == nil
		touched := r.Touch(p, use, now)
		if r.MayBeUnlisted(p, now) || !use.WithSave && r.NeedsListing(p, now) {
			unlisted = new(*r)
			return errUnlisted
		}
		endsSooner = millis.Earlier(r.Deadline(), deadline) != deadline
		return table.IfChanged(loaded || touched || err == nil)
	}
	err := h.apply(ctx, holder, e)
	for errors.Is(err, errUnlisted) {
		if use.Listing, err = h.verify(ctx, unlisted); err == nil {
			err = h.apply(ctx, holder, e)
		}
	}
	if err != nil {
		h.noteEnd(err)
		return err
	}
	if endsSooner && h.row.Value.SignedIn() {
		h.svc.Sessions.Report(ctx, h.svc.Users.NoteDeadline(ctx, h.id, new(h.row.Value)))
	}
	h.dropTouch()
	if use.WithSave && h.row.Value.TouchDue(p, h.passive, use.At) && !h.touchLater(use) {
		h.reportUnlessEnded(ctx, h.touch(ctx, use))
	}
	return nil
}

// apply stores an edit, and keeps the record as that left it if it is still the holder's.
func (h *Handle) apply(ctx context.Context, holder record.Holder, e Edit) error {
	row, err := h.svc.Sessions.Update(ctx, h.id, h.row, e)
	if err == nil && row.Value.Ended != "" {
		return record.ErrEnded
	}
	if now := clock.NowMillis(); row.Value.Check(holder, now) == nil || err == nil && row.Value.Logins == holder.Logins {
		h.adopt(row, now)
	}
	return err
}

// create stores a new session, as change leaves it.
func (h *Handle) create(ctx context.Context, change func(*record.Record, int64) error) error {
	if h.req.headerSent() {
		return ErrHeaderSent
	}
	p, token, now := h.svc.Policy, newToken(newID()), clock.NowMillis()
	hash := p.Realm.Hash(token)
	r := record.New(p, hash, now)
	r.Choose(p, h.chosen)
	if err := change(&r, now); err != nil {
		return err
	}
	row, err := h.svc.Sessions.Insert(ctx, token.ID(), r, now)
	if err != nil {
		return err
	}
	h.takeToken(token, hash, owesNew)
	h.adopt(row, now)
	return nil
}
