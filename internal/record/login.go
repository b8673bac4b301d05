package record

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// A login takes two steps, so that the browser keeps its session whichever write
// fails. Offer makes the new token good for the session as it is. Login then binds
// the user and bars the old tokens. Whatever becomes of the second write, the new
// token is the right one to send.

// Login is what a login brings.
type Login struct {
	User     string
	Token    Hash // the new one
	Timeouts Choice
	Client   Client
	// ListedUntil is how long the user's list keeps the session.
	ListedUntil int64
}

// attempt identifies the logins that a double click makes: one user, from one token.
func (l Login) attempt(h Holder) []byte {
	sum := sha256.Sum256(append(h.Token[:], l.User...))
	return sum[:12]
}

// Offer is the first step of a login on a stored session. To the other tokens it is
// a rotation, which is all that remains if the second step never comes.
func (r *Record) Offer(h Holder, l Login, now int64) error {
	if err := r.Check(h, now); err != nil {
		return err
	}
	if r.SignedIn() && string(r.User) != l.User {
		return ErrEnded
	}
	t, last, attempt := &r.tokens, r.tokens.lastChange(), l.attempt(h)
	t.add(l.Token)
	if !bytes.Equal(last.offeredFor, attempt) {
		t.demote(retiring, 0, func(other otherToken) bool { return other.standing == current })
	}
	t.trim(h.Shown, now)
	t.setChange(tokenChange{at: now, unused: true, offeredFor: attempt})
	return nil
}

// Login binds the session to a user, and starts its lifetime and its timeouts
// afresh. It returns ErrEnded if the session is over, another user's, or in use under
// a login that has barred the holder.
func (r *Record) Login(p *Policy, h Holder, l Login, now int64) error {
	if !r.Alive(now) || r.SignedIn() && string(r.User) != l.User {
		return ErrEnded
	}
	if r.Logins != h.Logins && !r.tokens.opens(h.Token, now) && !r.tokens.opens(l.Token, now) && !r.MayRejoin(p, now) {
		return ErrEnded
	}
	t := &r.tokens
	if r.Logins == h.Logins {
		t.add(l.Token)
		// The other half of a double click keeps the token that it has offered.
		twin := bytes.Equal(t.lastChange().offeredFor, l.attempt(h))
		t.demote(barred, now+p.Grace, func(other otherToken) bool {
			return other.standing != barred && (other.standing != current || !twin)
		})
		t.change = nil
		if !r.SignedIn() && r.CacheEpoch != 0 {
			r.CacheEpoch++
		}
		r.Logins++
	} else {
		// The same user's login came first, and has barred the holder's token. The browser
		// keeps whichever new token it gets last, so both stay good. The newest stays the
		// newest, since a rotation may be waiting for its first use.
		newest := t.newest
		t.add(l.Token)
		t.add(newest)
	}
	t.trim(h.Shown, now)

	r.User, r.Listing = []byte(l.User), Listing{now, l.ListedUntil}
	r.Created = max(r.Created, now)
	r.Seen = r.Created
	r.resetTimeouts(p)
	r.Choose(p, l.Timeouts)
	r.noteClient(l.Client)
	r.Delivery.Wanted = r.Delivery.Wanted || p.Listening.Load()
	return nil
}

// MayRejoin reports whether the user may log in to the session from a token that its
// last login has barred: as the second half of a double click, or because no client has
// used that login. Any later, it would hand what the session has gained since, such as
// a second factor, to whoever has an old token and the password.
func (r *Record) MayRejoin(p *Policy, now int64) bool {
	return r.Alive(now) && (now < r.Created+p.lateResponse() || r.loginUnused())
}

// loginUnused reports whether the last login barred a token, and no client has shown
// its own since. Load then moves Seen off Created.
func (r *Record) loginUnused() bool {
	return r.Seen == r.Created && slices.ContainsFunc(r.tokens.others, func(t otherToken) bool { return t.standing == barred })
}
