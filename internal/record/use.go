package record

import "github.com/sojourn/sojourn/internal/millis"

// Load is a client's showing of a token that Admit has accepted. It starts the
// grace of the tokens that this one replaced, and applies the timeouts of a deploy,
// which may end the session. It reports whether the record has changed.
func (r *Record) Load(p *Policy, token Hash, arrived, now int64) bool {
	changed := r.tokens.use(token, arrived, now+p.Grace)
	if r.loginUnused() {
		r.Seen, changed = r.Created+1, true
	}
	if r.realm == 0 && p.Realm.id != 0 {
		r.realm, changed = p.Realm.id, true // Only this realm's token could have opened it.
	}
	if r.followPolicy(p, now) {
		r.TimeOut(now)
		changed = true
	}
	return changed
}

// Client is where a session is being used. The zero Client says nothing.
type Client struct {
	Known       bool
	Addr, Agent string
}

func (r *Record) noteClient(c Client) {
	if c.Known && r.SignedIn() {
		r.Addr, r.Agent = []byte(c.Addr), []byte(c.Agent)
	}
}

// Use is what a holder knows, and may add to the record when it writes.
type Use struct {
	Passive bool // it does not extend the idle timeout
	Client  Client
	Listing Listing // its last look at the user's list
}

// TouchDue reports whether a use of the session now is worth a write.
func (r *Record) TouchDue(p *Policy, passive bool, now int64) bool {
	return !passive && now-r.Seen >= r.Slack() || r.NeedsListing(now) || !r.Delivery.Wanted && p.Listening.Load()
}

// Touch records a use of the session if that is due, and reports whether it was.
func (r *Record) Touch(p *Policy, u Use, now int64) bool {
	if !r.TouchDue(p, u.Passive, now) {
		return false
	}
	r.Delivery.Wanted = r.Delivery.Wanted || p.Listening.Load()
	r.tokens.forgetOld(now)
	if !u.Passive {
		r.Seen = max(r.Seen, now)
		r.noteClient(u.Client)
	}
	if u.Listing.Covers(r, now) {
		r.Listing = Listing{u.Listing.At, millis.Later(r.Listing.Until, u.Listing.Until)}
	}
	return true
}

// Listing is the proof that a session was in its user's list at some time, and that
// the list will keep it until another. A session that is not in the list could not be
// revoked, so one with a user needs a proof that is under a minute old.
type Listing struct{ At, Until int64 }

// Covers reports whether the proof is recent, and lasts as long as r can.
func (l Listing) Covers(r *Record, now int64) bool {
	// A time that lies ahead was written by a faster clock, and would stretch the minute.
	recent := now-l.At < millis.Minute && l.At-now < millis.Second
	return recent && millis.Later(l.Until, r.Deadline()) == l.Until
}

// NeedsListing reports whether the user's list must be looked at before the
// session is used.
func (r *Record) NeedsListing(now int64) bool { return r.SignedIn() && !r.Listing.Covers(r, now) }

// ListUntil returns how long the user's list should keep the session, so that its
// entry is rewritten about once in an idle timeout.
func (r *Record) ListUntil(now int64) int64 {
	return millis.Earlier(millis.After(max(r.Seen, now)+2*r.Slack(), 2*r.idle.length), r.LastDeadline())
}

// CacheScope is where a session's cache entries are. With no epoch, it has none.
type CacheScope struct {
	ID                     string
	Epoch, Logins          int64
	Deadline, LastDeadline int64
}

// CacheScope returns the scope of the session, whose id is given.
func (r *Record) CacheScope(id string) CacheScope {
	return CacheScope{id, r.CacheEpoch, r.Logins, r.Deadline(), r.LastDeadline()}
}

// StartCache gives the session a cache epoch, and reports whether it had none.
func (r *Record) StartCache() bool {
	had := r.CacheEpoch != 0
	r.CacheEpoch = max(r.CacheEpoch, 1)
	return !had
}

// ClearCache puts all cache entries out of reach, and reports whether there can
// have been any.
func (r *Record) ClearCache() bool {
	if r.CacheEpoch == 0 {
		return false
	}
	r.CacheEpoch++
	return true
}
