package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// lookup is what a token was found to open. Making one writes nothing.
type lookup struct {
	token     record.Token
	hash      record.Hash
	row       Row
	admission record.Admission
	readAt    int64
}

// find fills l in. A record is large, so it is not returned.
func (l *lookup) find(ctx context.Context, s *Service, token record.Token, arrived int64) (err error) {
	if l.row, err = s.Sessions.Read(ctx, token.ID()); err != nil {
		return fmt.Errorf("sojourn: load session: %w", err)
	}
	l.token, l.hash, l.readAt = token, s.Policy.Realm.Hash(token), clock.NowMillis()
	l.admission = l.row.Value.Admit(l.hash, arrived, l.readAt)
	return nil
}

// findAny finds the first token that opens a live session, or else the one that comes
// closest. A damaged record is reported, and counts as no session.
func (l *lookup) findAny(ctx context.Context, s *Service, tokens []record.Token, arrived int64) (failure error) {
	var closest lookup
	for _, token := range tokens {
		switch err := l.find(ctx, s, token, arrived); {
		case err == nil && l.admission == record.Admitted:
			return nil
		case err == nil && (closest.token == "" || l.admission > closest.admission):
			closest = *l
		case errors.Is(err, store.ErrCorrupt):
			s.Sessions.Report(ctx, err)
		case table.Unreadable(err):
			failure = err
		case err != nil:
			return err
		}
	}
	*l = closest
	return failure
}

// StartLoaded makes h the session that a token opens, and reports whether there is one.
func (h *Handle) StartLoaded(ctx context.Context, svc *Service, token record.Token) (bool, error) {
	h.svc, h.auth.arrived = svc, clock.NowMillis()
	var l lookup
	err := l.find(ctx, svc, token, h.auth.arrived)
	if err == nil {
		err = h.open(ctx, &l)
	}
	return err == nil && h.state == live, err
}

// open takes up what a lookup found, and does the writing that a load may owe.
func (h *Handle) open(ctx context.Context, l *lookup) error {
	if l.admission == record.Admitted || l.admission == record.TimedOut {
		h.state, h.id = live, l.token.ID()
		h.auth.token, h.auth.hash = l.token, l.hash
		h.row, h.readAt = l.row, l.readAt
		err := h.recordLoad(ctx)
		if !errors.Is(err, record.ErrEnded) {
			return err
		}
		// It ended, or a login came, between the read and the write.
		h.release()
		if errors.Is(err, record.ErrReplaced) {
			h.state, h.auth.barredFrom = superseded, l.token.ID()
		}
		return nil
	}
	if l.admission == record.Superseded {
		h.state = superseded
	}
	if r := &l.row.Value; r.Barred(l.hash) && r.MayRejoin(h.svc.Policy, l.readAt) {
		h.auth.barredFrom = l.token.ID()
	}
	return nil
}

// recordLoad sees to what the load has changed, if anything: a touch, the start of a
// grace, shorter timeouts, or the mark of a timeout.
func (h *Handle) recordLoad(ctx context.Context) error {
	p, now, stored := h.svc.Policy, h.readAt, &h.row.Value
	after := *stored
	changed, urgent := after.Load(p, h.auth.hash, h.auth.arrived, now)
	alive := after.Alive(now)
	if !changed && alive && !after.TouchDue(p, h.passive, now) {
		return nil
	}
	h.auth.unrecorded = changed
	if alive && after.MayBeUnlisted(p, now) {
		if _, err := h.verify(ctx, new(after)); err != nil {
			return err
		}
	}
	use := h.use(now)
	if !urgent && stored.TouchCanWait(now) && h.touchLater(use) {
		return nil
	}
	err := h.touch(ctx, use)
	// A server that is full refuses the write. That must not stop a reader, and above
	// all not a logout. One that does not answer in time is down.
	down := errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil
	if err != nil && alive && !errors.Is(err, record.ErrEnded) && !down {
		h.svc.Sessions.Report(ctx, err)
		h.touchLater(use)
		return nil
	}
	return err
}

// Refresh reads the session again. It returns record.ErrEnded if that is over.
func (h *Handle) Refresh(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.noteResult(h.refresh(ctx))
}

func (h *Handle) refresh(ctx context.Context) error {
	if h.state == unsaved {
		return nil
	}
	h.adopt(h.row.Stale(), h.readAt)
	return h.write(ctx, Edit{Apply: noChange})
}

func noChange(*record.Record, int64) error { return table.ErrUnchanged }
