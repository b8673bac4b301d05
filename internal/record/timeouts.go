package record

import (
	"cmp"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
)

// LifetimeBeside returns the lifetime that goes with an idle timeout where the
// application states none: never one that would cut the idle timeout short.
func LifetimeBeside(idle int64) int64 {
	const day = 24 * millis.Hour
	if idle == 0 || idle >= day {
		return 0
	}
	return day
}

type timeout struct {
	length int64
	source source
}

// source says who chose a timeout. The values are stored.
type source byte

const (
	unrecorded source = iota // the record does not say
	fromPolicy
	fromSession
)

// shorten lowers the timeout to one that the application has stated since, and
// reports whether it did.
func (t *timeout) shorten(d Default) bool {
	if t.source != fromPolicy || !d.Stated || millis.Earlier(t.length, d.Length) == t.length {
		return false
	}
	t.length = d.Length
	return true
}

func (r *Record) resetTimeouts(p *Policy) {
	r.idle, r.lifetime = timeout{p.Idle.Length, fromPolicy}, timeout{p.Lifetime.Length, fromPolicy}
	r.Persistent = p.Persistent
}

// Choice is the timeouts that a session chooses for itself. Zero leaves one alone.
type Choice struct {
	Idle, Lifetime time.Duration
	Persistent     bool
}

// With returns c with a later choice made on top of it.
func (c Choice) With(later Choice) Choice {
	return Choice{cmp.Or(later.Idle, c.Idle), cmp.Or(later.Lifetime, c.Lifetime), later.Persistent || c.Persistent}
}

// Choose gives the session timeouts of its own.
func (r *Record) Choose(p *Policy, c Choice) {
	if c.Idle != 0 {
		r.idle = timeout{millis.Of(c.Idle), fromSession}
		if r.lifetime.source != fromSession && r.lifetime.length == p.Lifetime.Length && !p.Lifetime.Stated {
			r.lifetime.length = millis.Later(r.lifetime.length, LifetimeBeside(r.idle.length))
		}
	}
	if c.Lifetime != 0 {
		r.lifetime = timeout{millis.Of(c.Lifetime), fromSession}
	}
	r.Persistent = r.Persistent || c.Persistent
}

// followPolicy applies the shorter timeouts of a deploy, and reports whether there
// were any.
func (r *Record) followPolicy(p *Policy, now int64) bool {
	slack, implied := r.Slack(), r.lifetime.length == LifetimeBeside(r.idle.length)
	idle := r.idle.shorten(p.Idle)
	// A long idle timeout had put the default lifetime off, which is back with a short one.
	lifetime := r.lifetime.shorten(Default{p.Lifetime.Length, p.Lifetime.Stated || idle && implied})
	// Seen may be as stale as the old slack allowed, which must not end the session early.
	r.Seen = max(r.Seen, min(now, r.Seen+slack-r.Slack()))
	return idle || lifetime
}

// Slack is how stale Seen may get before a use rewrites it. It is added to the
// idle timeout, so that saving those writes never ends a session early.
func (r *Record) Slack() int64 {
	if r.idle.length == 0 {
		return millis.Minute
	}
	return min(max(r.idle.length/20, 1), millis.Minute)
}

// Deadline returns when the session times out if it is not used again, or 0.
func (r *Record) Deadline() int64 {
	return millis.Earlier(millis.After(r.Seen+r.Slack(), r.idle.length), r.LastDeadline())
}

// LastDeadline returns when the session times out however much it is used, or 0.
func (r *Record) LastDeadline() int64 { return millis.After(r.Created, r.lifetime.length) }

// TimeOut marks a session that is past its deadline as ended, and reports whether
// it did. Once that is stored, a process with a slower clock cannot revive it.
func (r *Record) TimeOut(now int64) bool {
	if !r.Exists() || r.Ended != "" || r.Alive(now) {
		return false
	}
	reason := Idle
	if r.Deadline() == r.LastDeadline() {
		reason = Lifetime
	}
	r.finish(reason, r.Deadline())
	return true
}

// maxCookieAge is the longest that browsers keep a cookie, in seconds.
const maxCookieAge = 400 * 24 * 60 * 60

// CookieAge returns the Max-Age of the session's cookie, or 0 if that ends with the
// browser. Use moves the idle timeout on with no new cookie, so only the lifetime counts.
func (r *Record) CookieAge(now int64) int {
	switch {
	case !r.Persistent:
		return 0
	case r.lifetime.length == 0:
		return maxCookieAge
	}
	return int(min(max((r.LastDeadline()-now+999)/1000, 1), maxCookieAge))
}
