package session

import (
	"cmp"
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

var errNoToken = errors.New("sojourn: the session was not opened by its token, so a new one could not reach its client")

// canSendToken returns why a new token could not reach the client, or nil.
func (h *Handle) canSendToken() error {
	switch {
	case h.id != "" && h.auth.token == "":
		return errNoToken
	case h.req.headerSent():
		return ErrHeaderSent
	}
	return nil
}

// Rotate saves the session and gives it a new token.
func (h *Handle) Rotate(ctx context.Context) error {
	ctx, cancel := h.Context(ctx)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.id == "" {
		return h.save(ctx, nil)
	}
	if err := h.canSendToken(); err != nil {
		return err
	}
	var rotated bool
	holder, next := h.holder(), newToken(h.id)
	hash := h.svc.Policy.Realm.Hash(next)
	err := h.save(ctx, func(r *record.Record, now int64) bool {
		rotated = r.Rotate(h.svc.Policy, holder, hash, h.auth.arrived, now)
		return rotated
	})
	if err == nil && rotated {
		h.takeToken(next, hash, owesRotation)
	}
	return err
}

// Login saves the session, binds it to a user and gives it a new token.
//
// Whichever write fails, the client is left with a token that works: the old one,
// or the new one, which is then due although there is an error.
func (h *Handle) Login(ctx context.Context, user string) error {
	ctx, cancel := h.Context(ctx)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := cmp.Or(h.canSendToken(), h.collectRefs()); err != nil {
		return err
	}
	err := h.noteResult(h.login(ctx, user))
	h.tooLarge = errors.Is(err, store.ErrTooLarge)
	return err
}

func (h *Handle) login(ctx context.Context, user string) error {
	if err := h.finishLastLogin(ctx); err != nil {
		return err
	}
	if was := &h.row.Value; was.SignedIn() && string(was.User) != user {
		return h.loginAsAnother(ctx, user)
	}
	// A barred token may be the second half of a double click, or the client's
	// repeat of a login whose response was lost.
	if id := cmp.Or(h.id, h.auth.barredFrom); id != "" && h.state != ended {
		if err := h.loginStored(ctx, id, user); !errors.Is(err, record.ErrEnded) {
			return err
		}
	}
	confirm, err := h.loginNew(ctx, user, h.pending.changes)
	if err != nil {
		return err
	}
	return confirm(ctx, new(h.row.Value))
}

// loginAsAnother starts the new user's session before it ends the old user's, so that
// a failure in between leaves the client with one of them.
func (h *Handle) loginAsAnother(ctx context.Context, user string) error {
	oldID, oldRow, holder := h.id, h.row, h.holder()
	confirm, err := h.loginNew(ctx, user, nil)
	if err != nil {
		return err
	}
	h.dropChanges()
	h.unfinished = func(ctx context.Context) error {
		return h.svc.End(ctx, oldID, oldRow, record.Ending{Reason: record.Logout, Holder: &holder, ForLogin: true, TidyLater: h.req != nil})
	}
	bound := h.row.Value
	return table.Together(func() error { return h.finishLastLogin(ctx) }, func() error { return confirm(ctx, &bound) })
}

func (h *Handle) finishLastLogin(ctx context.Context) error {
	if h.unfinished != nil {
		if err := h.unfinished(ctx); err != nil && !errors.Is(err, record.ErrEnded) {
			return err
		}
	}
	h.unfinished = nil
	return nil
}

// loginAttempt is a login under way.
type loginAttempt struct {
	record.Login
	token   record.Token
	confirm func(context.Context, *record.Record) error
}

func (h *Handle) newLogin(id, user string) *loginAttempt {
	p, now := h.svc.Policy, clock.NowMillis()
	a := &loginAttempt{token: newToken(id)}
	a.Login = record.Login{User: user, Token: p.Realm.Hash(a.token), Timeouts: h.chosen, Client: h.req.client()}
	planned := record.New(p, a.Token, now)
	planned.Choose(p, h.chosen)
	a.ListedUntil = planned.ListUntil(now)
	return a
}

// list lists the session under the user. That comes before it is bound, so that no
// session with a user is ever out of reach of a revocation.
func (a *loginAttempt) list(ctx context.Context, users UserIndex) error {
	confirm, err := users.Add(ctx, a.User, a.token.ID(), a.ListedUntil)
	a.confirm = func(ctx context.Context, r *record.Record) error { return confirm(finishing(ctx), r) }
	return err
}

// finishing is for the steps after the listing. An overloaded store then refuses logins
// at their start, and finishes those that it has begun.
func finishing(ctx context.Context) context.Context { return priority.With(ctx, priority.Finish) }

func (h *Handle) finishLogin(a *loginAttempt, row Row) {
	h.dropTouch()
	h.takeToken(a.token, a.Token, owesLogin)
	h.adopt(row, clock.NowMillis())
	h.pending.stored()
}

// loginNew starts a session of the user's, with some changes. The caller must then
// confirm it in the user's list.
func (h *Handle) loginNew(ctx context.Context, user string, changes map[string]record.Change) (confirm func(context.Context, *record.Record) error, err error) {
	a := h.newLogin(newID(), user)
	if err := a.list(ctx, h.svc.Users); err != nil {
		return nil, err
	}
	p, now := h.svc.Policy, clock.NowMillis()
	r := record.New(p, a.Token, now)
	if err := cmp.Or(r.Login(p, record.Holder{}, a.Login, now), merge(&r, changes)); err != nil {
		return nil, err
	}
	row, err := h.svc.Sessions.Insert(finishing(ctx), a.token.ID(), r, now)
	if err != nil {
		return nil, err
	}
	h.finishLogin(a, row)
	return a.confirm, nil
}

// loginStored logs in on the session id. It returns record.ErrEnded if that is over,
// or has become another user's.
func (h *Handle) loginStored(ctx context.Context, id, user string) error {
	a, holder := h.newLogin(id, user), h.holder()
	err := table.Together(func() (err error) {
		if h.state != live {
			return nil
		}
		// If another login has come first, there is nothing left to bar, and so
		// nothing to lose by going on without an offer.
		if holder, err = h.offer(ctx, a); errors.Is(err, record.ErrReplaced) {
			return nil
		}
		return err
	}, func() error { return a.list(ctx, h.svc.Users) })
	if err != nil {
		return err
	}
	row, err := h.svc.Sessions.Update(finishing(ctx), id, h.row, Edit{Apply: func(r *record.Record, now int64) error {
		if err := r.Login(h.svc.Policy, holder, a.Login, now); err != nil {
			return err
		}
		return merge(r, h.pending.changes)
	}})
	if err != nil {
		if h.state == live {
			h.noteEnd(err)
		}
		return err
	}
	cacheMoved := row.Value.CacheEpoch != h.row.Value.CacheEpoch
	h.finishLogin(a, row)
	if svc, id := h.svc, a.token.ID(); cacheMoved {
		sweep := func(ctx context.Context) error { return svc.SweepCache(ctx, id) }
		svc.Sessions.Run(ctx, table.Job{Key: "sweep " + id, Do: sweep}, h.req != nil)
	}
	return a.confirm(ctx, new(row.Value))
}

// offer makes the login's token good for the session as it is, and so due to the
// client. It returns the holder that the second step acts for.
func (h *Handle) offer(ctx context.Context, a *loginAttempt) (record.Holder, error) {
	holder := h.holder()
	row, err := h.svc.Sessions.Update(ctx, h.id, h.row, Edit{Apply: func(r *record.Record, now int64) error {
		return r.Offer(holder, a.Login, now)
	}})
	if err != nil {
		h.noteEnd(err)
		return holder, err
	}
	h.adopt(row, clock.NowMillis())
	holder = h.holder()
	h.takeToken(a.token, a.Token, owesLogin)
	return holder, nil
}
