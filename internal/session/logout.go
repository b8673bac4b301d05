package session

import (
	"cmp"
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/store"
)

// Destroy ends the session, and every other that the client's tokens open. The Handle
// is then empty and unsaved.
func (h *Handle) Destroy(ctx context.Context) error {
	ctx = h.svc.Sessions.Detach(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.endOwn(ctx)
	if err == nil {
		err = cmp.Or(h.finishLastLogin(ctx), h.endPresented(ctx))
	}
	h.noteEnd(err)
	if h.noteResult(err) != nil {
		return err
	}
	h.release()
	h.chosen, h.pending.evenIfEmpty, h.owes = record.Choice{}, false, owesClear
	h.dropChanges()
	return nil
}

func (h *Handle) endOwn(ctx context.Context) error {
	if h.id == "" {
		return h.state.err()
	}
	_, err := record.DidEnd(h.svc.End(ctx, h.id, h.row, record.Ending{Reason: record.Logout, Holder: new(h.holder()), TidyLater: h.req != nil}))
	if errors.Is(err, store.ErrCorrupt) {
		return h.svc.Sessions.Remove(ctx, h.id, 0)
	}
	return err
}

// endPresented also serves tokens that opened nothing. The client may be repeating a
// logout that was stored but not confirmed, which End then confirms.
func (h *Handle) endPresented(ctx context.Context) error {
	for _, token := range h.req.presented() {
		if token.ID() == h.id {
			continue
		}
		if _, err := h.svc.Invalidate(ctx, token, h.auth.arrived, true); err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
	}
	return nil
}

// Invalidate ends the session that a token opened at the time when it arrived, and
// reports whether there was one.
func (s *Service) Invalidate(ctx context.Context, token record.Token, arrived int64, inRequest bool) (bool, error) {
	e := record.Ending{Reason: record.Logout, Token: new(s.Policy.Realm.Hash(token)), Arrived: arrived, TidyLater: inRequest}
	return record.DidEnd(s.End(ctx, token.ID(), Row{}, e))
}
