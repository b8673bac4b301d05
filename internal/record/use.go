package record

import "github.com/sojourn/sojourn/internal/millis"

// Load is a client's showing of a token that Admit has accepted. It starts the
// grace of the tokens that this one replaced, and applies the timeouts of a deploy,
// which may end the session. It reports whether the record has changed, and whether
// in one of those two ways, which cannot wait to be stored.
func (r *Record) Load(p *Policy, token Hash, arrived, now int64) (changed, urgent bool) {
	urgent = r.tokens.use(token, arrived, now+p.Grace)
	if r.loginUnused() {
		r.Seen, changed = r.Created+1, true
	}
	if r.realm == 0 && p.Realm.id != 0 {
		r.realm, changed = p.Realm.id, true // Only this realm's token could have opened it.
	}
	if r.followPolicy(p, now) {
		r.TimeOut(now)
		urgent = true
	}
	return changed || urgent, urgent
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

// Use is a holder's use of a session, and what else it knows.
type Use struct {
	At      int64
	Passive bool // it does not extend the idle timeout
	Client  Client
	Listing Listing // its last look at the user's list
	// WithSave says that it rides on a write that a request waits for, so it is put
	// off where it can wait and would take a write to the user's list first.
	WithSave bool
}

// TouchDue reports whether a use of the session now is worth a write.
func (r *Record) TouchDue(p *Policy, passive bool, now int64) bool {
	return r.outdated(p, passive, now) || r.NeedsListing(p, now)
}

func (r *Record) outdated(p *Policy, passive bool, usedAt int64) bool {
	return !passive && usedAt-r.Seen >= r.Slack() || !r.Delivery.Wanted && p.Listening.Load()
}

// TouchCanWait reports whether the session is far enough from its end that a touch which
// is late, or is tried several times, still comes in time.
func (r *Record) TouchCanWait(now int64) bool {
	margin := millis.Earlier(2*millis.Minute, r.idle.length/4)
	return !millis.Passed(r.Deadline(), now+max(margin, 5*millis.Second))
}

// Touch records a use of the session if that is due, and reports whether it was.
func (r *Record) Touch(p *Policy, u Use, now int64) bool {
	found := u.Listing.within(lookEvery, now)
	if !r.outdated(p, u.Passive, u.At) && (!found || !r.NeedsListing(p, now)) {
		return false
	}
	r.Delivery.Wanted = r.Delivery.Wanted || p.Listening.Load()
	r.tokens.forgetOld(now)
	if found {
		r.Listing = Listing{u.Listing.At, millis.Later(r.Listing.Until, u.Listing.Until)}
	}
	if !u.Passive {
		seen, canWait := r.Seen, r.TouchCanWait(now)
		r.Seen = max(seen, u.At)
		if u.WithSave && canWait && r.SignedIn() && !r.Listing.outlasts(r) {
			r.Seen = seen
		}
		r.noteClient(u.Client)
	}
	return true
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
