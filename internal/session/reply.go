package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
)

// tokenOwed is why a response owes its client a token. Of two reasons, the greater counts.
type tokenOwed byte

const (
	owesNothing  tokenOwed = iota
	owesClear              // the session was destroyed
	owesExpiry             // the token is the same, and its cookie's expiry has moved
	owesRotation           // the token is new, and the old one works until it is used
	owesNew                // the session is new
	owesLogin              // the token is new, and the old one may be barred
)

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
	case h.owes == owesClear:
		return Reply{Send: true, MaxAge: -1}
	case h.owes >= owesNew && h.state == live && h.row.Value.Current(h.auth.hash):
		return h.tokenReply()
	}
	return Reply{}
}

func (h *Handle) tokenReply() Reply {
	return Reply{Send: true, Token: string(h.auth.token), MaxAge: h.row.Value.CookieAge(clock.NowMillis()), Urgent: h.owes == owesLogin}
}

// quickLogin is how long, in milliseconds, a login's token may wait for its response and
// still leave without a look at the store. Only a client that has been sent some other
// token of this session can replace it, which takes longer.
const quickLogin = 100

// reply returns what a response that is about to leave should say. Another request
// may have replaced the token meanwhile, and sending it would then overwrite the
// good one, so the store is asked first.
func (h *Handle) reply(ctx context.Context) (Reply, error) {
	if h.state != live || h.failure != nil {
		return h.owedReply(), nil
	}
	missed := h.row.Value.MissedRotation(h.auth.hash, h.auth.arrived)
	if h.owes == owesNothing && !missed || h.owes == owesNew || h.owes == owesLogin && clock.NowMillis()-h.readAt < quickLogin {
		return h.owedReply(), nil
	}

	ctx = h.svc.Sessions.Detach(ctx)
	var allowed bool
	var err error
	if missed && h.owes < owesRotation {
		allowed, err = h.resend(ctx)
	} else {
		err = h.refresh(ctx)
		r := &h.row.Value
		allowed = err == nil && r.Current(h.auth.hash) && (h.owes != owesLogin || !r.Overtaken(h.auth.hash))
	}
	if allowed {
		return h.tokenReply(), nil
	}
	if h.owes == owesExpiry && !missed && !errors.Is(err, record.ErrEnded) {
		return Reply{}, err // No later request would send the new expiry.
	}
	if err != nil {
		h.reportUnlessEnded(ctx, fmt.Errorf("sojourn: check the token to be sent: %w", err))
		// A later request makes up for a rotation's token. A login's leaves even if the
		// store cannot be asked, since the old one is gone.
		return h.owedReply(), nil
	}
	return Reply{}, nil
}

// resend takes a new token for a client that has missed one, and reports whether it did.
func (h *Handle) resend(ctx context.Context) (resent bool, err error) {
	holder, next := h.holder(), newToken(h.id)
	hash := h.svc.Policy.Realm.Hash(next)
	err = h.write(ctx, Edit{Apply: func(r *record.Record, now int64) error {
		resent = r.Resend(h.svc.Policy, holder, hash, h.auth.arrived, now)
		return table.IfChanged(resent)
	}})
	if err != nil || !resent {
		return false, err
	}
	h.takeToken(next, hash, owesRotation)
	return true, nil
}
