package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/background"
	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
)

// A touch stores the fact that a session was used. Nobody waits for it unless the
// session is close to its end: it rides on the Handle's next write, or else follows in
// the background, when the request is over or after a second.

// owedTouch is a use that the store has yet to hear of.
type owedTouch struct {
	use  record.Use
	task *background.Task
}

// use returns what a touch now would record. The application's code may be asked
// for the client's address, which is why this is not left to the edit.
func (h *Handle) use(now int64) record.Use {
	u := record.Use{At: now, Passive: h.passive, Listing: h.proof}
	if r := &h.row.Value; h.owed != nil {
		u.Client = h.owed.use.Client
	} else if r.SignedIn() && !h.passive && r.TouchDue(h.svc.Policy, h.passive, now) {
		u.Client = h.req.client()
	}
	return u
}

// touch stores a use now.
func (h *Handle) touch(ctx context.Context, u record.Use) (err error) {
	// The edit would find this out too, at the cost of a read.
	p, now, r := h.svc.Policy, clock.NowMillis(), h.row.Value
	if u.WithSave = false; r.Alive(now) {
		if r.Touch(p, u, now); r.NeedsListing(p, now) {
			u.Listing, err = h.verify(ctx, new(r))
		}
	}
	if err == nil {
		err = h.update(ctx, Edit{Apply: noChange}, u)
	}
	if err == nil || errors.Is(err, record.ErrEnded) {
		return err
	}
	return fmt.Errorf("sojourn: extend session: %w", err)
}

// verify looks for the session in its user's list.
func (h *Handle) verify(ctx context.Context, r *record.Record) (_ record.Listing, err error) {
	h.proof, err = h.svc.Users.Verify(ctx, h.id, r)
	h.noteEnd(err)
	return h.proof, err
}

// touchLater leaves a use to the background, and reports whether there was room.
func (h *Handle) touchLater(u record.Use) bool {
	// Parallel requests share one touch if it would store the same for each.
	key := h.id + string(h.auth.hash[:])
	if h.passive {
		key += " passive"
	}
	// The copy holds nothing of the request's, whose memory may be reused.
	later := &Handle{svc: h.svc, id: key[:len(h.id)], row: h.row, state: live, passive: h.passive, proof: h.proof, auth: h.auth}
	later.auth.token = ""
	r := &h.row.Value
	task := h.svc.Sessions.Later(millis.Duration(min(r.Slack(), millis.Second)), table.Job{Key: key, Bytes: len(r.Values), By: clock.Time(r.Deadline()), Do: func(ctx context.Context) error {
		if err := later.touch(ctx, u); !errors.Is(err, record.ErrEnded) {
			return err
		}
		return nil
	}})
	if task != nil {
		h.owed = &owedTouch{u, task}
	}
	return task != nil
}

// dropTouch is for a touch that has been stored, or has lost its point.
func (h *Handle) dropTouch() {
	if h.owed != nil {
		h.owed.task.Cancel()
	}
	h.owed, h.auth.unrecorded = nil, false
}

// Flush stores the touch that is owed, if there is one, so that readers of the store
// see this use. If it cannot, that is still left to the background.
func (h *Handle) Flush(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.owed != nil && h.state == live {
		h.reportUnlessEnded(ctx, h.touch(h.svc.Sessions.Detach(ctx), h.use(clock.NowMillis())))
	}
}
