package record

import (
	"errors"

	"github.com/sojourn/sojourn/internal/millis"
)

// Reason says why a session ended. The values are stored.
type Reason string

// The reasons for an end.
const (
	Idle     Reason = "idle"
	Lifetime Reason = "lifetime"
	Logout   Reason = "logout"
	Revoked  Reason = "revoked"
	Limit    Reason = "limit"
)

var reasons = []Reason{Idle, Lifetime, Logout, Revoked, Limit}

// Ending is a request to end a session. Holder, Token and User are conditions, each
// of which counts if it is set.
type Ending struct {
	Reason Reason

	Holder  *Holder // this holder may still change it
	Token   *Hash   // this token opened it, at the time Arrived
	Arrived int64
	User    string // it is this user's

	// ForLogin says that the client is logging in as another user. The record then
	// stays for a while, to bar its tokens as any login does.
	ForLogin bool
	// TidyLater says that a request is waiting, so what the session leaves behind is
	// removed in the background.
	TidyLater bool
	// OneOfMany says that other ends go on if this one is stored, and only unconfirmed.
	OneOfMany bool
}

// Why End leaves a live session alone.
var (
	ErrNotMeant   = errors.New("sojourn: the session is not the one that was meant")
	ErrOtherRealm = errors.New("sojourn: the session belongs to another cookie")
)

// End ends the session for good. It returns ErrEnded if that is over already.
func (r *Record) End(p *Policy, e Ending, now int64) error {
	if e.Holder != nil {
		if err := r.Check(*e.Holder, now); err != nil {
			return err
		}
	}
	switch {
	case !r.Alive(now):
		return ErrEnded
	case !p.Realm.Covers(r):
		return ErrOtherRealm
	case e.Token != nil && !r.tokens.opens(*e.Token, e.Arrived), e.User != "" && e.User != string(r.User):
		return ErrNotMeant
	}
	old := r.tokens
	r.finish(e.Reason, now)
	r.Delivery.Wanted = r.Delivery.Wanted || p.Listening.Load()
	if e.ForLogin {
		old.add(Hash{})
		old.trim(e.Holder.Shown, now)
		old.demote(barred, now+p.Grace, func(otherToken) bool { return true })
		r.tokens.others = old.others
	}
	return nil
}

// DidEnd sorts the result of an End into whether it ended the session, and an error
// for the caller. To have found nothing to end is no error.
func DidEnd(err error) (bool, error) {
	over := errors.Is(err, ErrEnded) && !errors.Is(err, ErrReplaced)
	if over || errors.Is(err, ErrNotMeant) || errors.Is(err, ErrOtherRealm) {
		return false, nil
	}
	return err == nil, err
}

func (r *Record) finish(reason Reason, at int64) {
	r.Ended, r.EndedAt, r.Delivery.Next, r.tokens = reason, at, at, tokens{}
}

// barsTokens reports whether r has ended, and stays only to bar its tokens.
func (r *Record) barsTokens() bool { return r.Ended != "" && len(r.tokens.others) > 0 }

// Delivery is the state of telling listeners of a session's end.
type Delivery struct {
	Wanted   bool  // listeners are to hear of the end, and have not yet
	Next     int64 // when they are next due to
	Attempts int64
}

// Claim takes an end that is due, for one process to deliver. Nobody else can claim
// it for the length of the lease. It reports whether there was such an end.
func (r *Record) Claim(p *Policy, lease, now int64) bool {
	d := &r.Delivery
	if r.Ended == "" || !d.Wanted || d.Next > now || !p.Realm.Covers(r) {
		return false
	}
	d.Next, d.Attempts = now+lease, d.Attempts+1
	return true
}

// Delivered records the outcome of an attempt, and reports whether that is news.
// After a failure, the pause doubles from a second to an hour.
func (r *Record) Delivered(attempt int64, ok bool, now int64) bool {
	d := &r.Delivery
	switch {
	case !d.Wanted, !ok && attempt != d.Attempts:
		return false
	case ok:
		d.Wanted = false
	default:
		d.Next = now + min(int64(millis.Second)<<min(attempt-1, 12), millis.Hour)
	}
	return true
}
