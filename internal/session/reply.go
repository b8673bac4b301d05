package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
)

// due is why a response owes its client a token. Of two reasons, the greater counts.
type due byte

const (
	dueNothing  due = iota
	dueClear        // the session was destroyed
	dueExpiry       // the token is the same, and its cookie's expiry has moved
	dueRotation     // the token is new, and the old one works until it is used
	dueNew          // the session is new
	dueLogin        // the token is new, and the old one may be barred
)

// quickLogin is how long, in milliseconds, a login's token may wait for its response
// and still leave unchecked. Replacing it takes a second login, a trip to the client
// and a third.
const quickLogin = 100

// Reply is what a response tells its client about its token. The zero Reply is nothing.
type Reply struct {
	Send   bool
	Token  string // empty: the client should drop its token
	MaxAge int    // in seconds; 0: until the browser closes
	// Urgent says that the client is signed out unless this reaches it.
	Urgent bool
}

// owedReply returns the reply that is due, if it can be sent without asking the store.
func (h *Handle) owedReply() Reply {
	switch {
	case h.due == dueClear:
		return Reply{Send: true, MaxAge: -1}
	case h.due >= dueNew && h.state == live:
		return h.tokenReply()
	}
	return Reply{}
}

func (h *Handle) tokenReply() Reply {
	return Reply{Send: true, Token: string(h.auth.token), MaxAge: h.row.Value.CookieAge(clock.NowMillis()), Urgent: h.due == dueLogin}
}

// reply returns what a response that is about to leave should say. Another request
// may have replaced the token meanwhile, and sending it would then overwrite the
// good one, so the store is asked first.
func (h *Handle) reply(ctx context.Context) (Reply, error) {
	if h.state != live || h.failure != nil {
		return h.owedReply(), nil
	}
	missed := h.row.Value.MissedRotation(h.auth.hash, h.auth.arrived)
	if h.due == dueNothing && !missed || h.due == dueNew || h.due == dueLogin && clock.NowMillis()-h.readAt < quickLogin {
		return h.owedReply(), nil
	}

	ctx = h.svc.Sessions.Detach(ctx)
	var allowed bool
	var err error
	switch {
	case h.due == dueLogin:
		// The old token is gone, so this one leaves even if the store cannot be asked.
		h.reportUnlessEnded(ctx, h.refresh(ctx))
		return h.owedReply(), nil
	case missed && h.due != dueRotation:
		allowed, err = h.resend(ctx)
	default:
		allowed, err = h.checkToken(ctx)
	}
	switch {
	case err == nil && allowed:
		return h.tokenReply(), nil
	case h.due == dueExpiry && !missed && !errors.Is(err, record.ErrEnded):
		return Reply{}, err // No later request would send the new expiry.
	}
	h.reportUnlessEnded(ctx, err) // A later request sends a rotation's token.
	return Reply{}, nil
}

func (h *Handle) reportUnlessEnded(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, record.ErrEnded) {
		h.svc.Sessions.Report(ctx, fmt.Errorf("sojourn: check the token to be sent: %w", err))
	}
}

// checkToken reports whether the Handle's token may still be sent.
func (h *Handle) checkToken(ctx context.Context) (allowed bool, err error) {
	token, again := h.auth.hash, h.due == dueExpiry
	err = h.write(ctx, Edit{Apply: func(r *record.Record, now int64) error {
		var changed bool
		allowed, changed = r.Send(token, again, now)
		return table.IfChanged(changed)
	}})
	return allowed, err
}

// resend takes up the token that the client has missed, and reports whether it did.
func (h *Handle) resend(ctx context.Context) (bool, error) {
	var next record.Token
	rotation := h.rotation()
	err := h.write(ctx, Edit{Apply: func(r *record.Record, now int64) error {
		next = r.Resend(h.svc.Policy, rotation, h.auth.arrived, now)
		return table.IfChanged(next != "")
	}})
	if err != nil || next == "" {
		return false, err
	}
	h.takeToken(next, h.svc.Policy.Realm.Hash(next), dueRotation)
	return true, nil
}
