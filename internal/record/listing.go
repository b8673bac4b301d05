package record

import "github.com/sojourn/sojourn/internal/millis"

// Listing is the proof that a session was in its user's list at some time, and that
// the list will keep it until another. A session that is not in the list could not be
// revoked, so one with a user looks for itself there from time to time.
type Listing struct{ At, Until int64 }

const (
	// lookEvery is how old a proof may get where the store may lose the list.
	lookEvery = millis.Minute
	// checkEvery is the same where only damage can take the list away, or a copy that
	// merges two stores.
	checkEvery = millis.Hour
)

func (l Listing) within(age, now int64) bool {
	// A time that lies ahead was written by a faster clock, and would stretch the age.
	return now-l.At < age && l.At-now < millis.Second
}

func (l Listing) outlasts(r *Record) bool { return millis.Later(l.Until, r.Deadline()) == l.Until }

// Covers reports whether the proof is under a minute old, and lasts as long as r can.
func (l Listing) Covers(r *Record, now int64) bool { return l.within(lookEvery, now) && l.outlasts(r) }

// MayBeUnlisted reports whether the user's list must be looked at before the session is used.
func (r *Record) MayBeUnlisted(p *Policy, now int64) bool {
	return r.SignedIn() && !r.Listing.Covers(r, now) && (!r.Listing.outlasts(r) || !p.keepsRecords())
}

// NeedsListing reports whether a look is due, whether or not anyone need wait for it.
func (r *Record) NeedsListing(p *Policy, now int64) bool {
	return r.SignedIn() && !r.Listing.within(checkEvery, now) || r.MayBeUnlisted(p, now)
}

// ListUntil returns how long the user's list should keep the session, so that its
// entry is rewritten about once in an idle timeout.
func (r *Record) ListUntil(now int64) int64 {
	return millis.Earlier(millis.After(max(r.Seen, now)+2*r.Slack(), 2*r.idle.length), r.LastDeadline())
}
