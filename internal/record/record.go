// Package record is a stored session, as a pure state machine. Each event is a
// method of [Record]: it takes the time, changes the record, and returns what to
// tell the client. docs/architecture.md has the table of states and events.
//
// Nothing here reads a clock, draws a random number or calls a store, so an event
// can be applied again to a newer record when a write loses a race. Times and
// durations are those of package millis.
package record

import (
	"errors"

	"github.com/sojourn/sojourn/internal/millis"
)

// Record is a stored session. The zero Record stands for an absent one.
//
// Copies share their slices, so events replace those and never change them in place.
type Record struct {
	Created        int64 // its start, or its last login
	Seen           int64 // its last use, to within the slack
	idle, lifetime timeout
	Persistent     bool // its cookie outlasts the browser

	tokens tokens
	realm  int64 // the id of the Realm that it belongs to, or 0 if it does not say

	User, Addr, Agent []byte
	Logins            int64   // how often a login has replaced its tokens
	Listing           Listing // the last time that it was found in its user's list

	CacheEpoch int64 // 0 until its cache is used; a change puts all entries out of reach

	Ended    Reason // empty until it has ended
	EndedAt  int64
	Delivery Delivery

	Values Values

	laterFields string // what a later release has added, which this one keeps
}

// Limits on a record's parts, in bytes. With the tokens and a key ring's overhead,
// all but the values fits in headerRoom, so that a full session can still log in
// and end.
const (
	MaxUserSize   = 512
	MaxAddrSize   = 64
	MaxAgentSize  = 256
	MaxValuesSize = 512<<10 - headerRoom
	headerRoom    = 1536
)

// Why a record refuses an event.
var (
	ErrEnded    = errors.New("sojourn: the session has ended")
	ErrReplaced = errors.New("sojourn: the session's token has been replaced")
	// ErrSuperseded is both: the session is over for this holder, and its client may
	// have a newer token.
	ErrSuperseded error = supersededError{}
)

type supersededError struct{}

func (supersededError) Error() string   { return ErrEnded.Error() + ": its token has been replaced" }
func (supersededError) Unwrap() []error { return []error{ErrEnded, ErrReplaced} }

// New returns the record of a session that starts now.
func New(p *Policy, token Hash, now int64) Record {
	r := Record{Created: now, Seen: now, realm: p.Realm.id, tokens: tokens{newest: token}}
	r.resetTimeouts(p)
	r.Delivery.Wanted = p.Listening.Load()
	return r
}

// Exists reports whether r is a record at all, alive or not.
func (r *Record) Exists() bool { return r.Created != 0 }

// Alive reports whether the session has neither ended nor timed out.
func (r *Record) Alive(now int64) bool {
	return r.Exists() && r.Ended == "" && !millis.Passed(r.Deadline(), now)
}

// SignedIn reports whether the session has a user.
func (r *Record) SignedIn() bool { return len(r.User) > 0 }

// Holder is someone who has loaded a session, and now wants to change it.
type Holder struct {
	Logins int64 // the record's, when it was loaded
	// Token is the holder's newest token, and Shown is the one that its client is
	// known to have. Both are zero for a holder that has no token.
	Token, Shown Hash
}

// Check returns ErrEnded or ErrSuperseded unless h may still change the session.
//
// The token was checked at the load, so a slow request outlives a rotation. Only
// a login cuts it off, unless that login was its own and went unanswered.
func (r *Record) Check(h Holder, now int64) error {
	switch {
	case r.barsTokens():
		return ErrSuperseded
	case !r.Alive(now):
		return ErrEnded
	case r.Logins != h.Logins && !r.tokens.opens(h.Token, now):
		return ErrSuperseded
	}
	return nil
}
