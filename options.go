package sojourn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/store"
)

// Never turns off a timeout or the background cleaner.
const Never time.Duration = math.MaxInt64

const maxUserSessions = 10_000 // Their list must fit one record.

// Options configures a [Manager]. The zero value of each field is its default,
// and a nil *Options is right for production.
type Options struct {
	// IdleTimeout ends a session that has not been used for this long: never
	// early, and at most 5% or a minute late. The default is the DSN's ttl,
	// else 30 minutes.
	//
	// If it is set, here or in the DSN, it also shortens the idle timeout of each
	// stored session at its next load, unless that session chose its own. So does
	// Lifetime. Longer ones apply from a session's next login.
	IdleTimeout time.Duration
	// Lifetime ends a session this long after its start or its last login,
	// however busy it is. The default is 24 hours, or Never where that would
	// cut short an idle timeout of 24 hours or more.
	Lifetime time.Duration
	// RotationGrace is how long the token that [Session.Rotate] replaced still
	// works after the new one's first use; 30 seconds by default.
	RotationGrace time.Duration
	// MaxUserSessions is how many sessions a user may have, past which the
	// oldest ends; 1,000 by default, and at most 10,000.
	MaxUserSessions int

	// Cookie shapes the session cookie.
	Cookie Cookie
	// Header names a request header that carries the token, beside the cookie or,
	// with Cookie.Disabled, in its place. New tokens come back in a response
	// header of the same name. "Authorization" takes a Bearer token, and
	// answers in X-Session-Token.
	Header string
	// Prefetch starts to load the session as a request arrives, so that the
	// store's latency overlaps the handler's other work.
	Prefetch bool
	// Passive picks requests that do not extend the idle timeout, such as polls.
	Passive func(*http.Request) bool
	// ClientAddr gives the address to record for a user's session. By default it
	// is the host of RemoteAddr; behind a proxy, read the header that it sets.
	ClientAddr func(*http.Request) string
	// ErrorHandler answers in the handler's place when the session could not be
	// loaded or saved. By default it sends 409 for [ErrEnded], 500 for a value
	// that cannot be stored, and 503 for the rest, and passes the last two
	// kinds to OnError.
	ErrorHandler func(http.ResponseWriter, *http.Request, error)

	// Codec encodes values; [CBOR] by default.
	Codec Codec
	// Transforms are applied in order to each record on its way to the store.
	// Put compression before a [KeyRing].
	Transforms []Transform
	// RequireTransform treats a record as junk unless the last of Transforms
	// wrote it. Set it once all records are encrypted, so that someone who can
	// write to the store cannot forge a session.
	RequireTransform bool

	// CleanupInterval is the time between runs of the background cleaner; a
	// minute by default.
	CleanupInterval time.Duration
	// ListenersElsewhere says that another process has [Manager.OnEnd]
	// listeners, so that this one keeps ended sessions for it.
	ListenersElsewhere bool
	// ListenerTimeout bounds each call of a listener; 30 seconds by default. If
	// a process dies during a delivery, another repeats it after twice this.
	ListenerTimeout time.Duration
	// Retention is how long an ended session is kept while its delivery to
	// listeners has not succeeded; 24 hours by default.
	Retention time.Duration
	// WatchInterval is how soon [Session.Watch] notices an end that another
	// process made; 5 seconds by default.
	WatchInterval time.Duration

	// OnError receives the failures that no caller can: a save after the
	// response began, a damaged record, the cleaner's and the listeners'. By
	// default they go to Logger. Its context has the request's values, but not
	// its session: there, [Manager.Session] returns an error.
	OnError func(context.Context, error)
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
	// Trace observes the Manager, for telemetry.
	Trace Trace
}

// Trace is a set of hooks for telemetry, any of which may be nil. They run on
// the goroutine that does the work, so they should be quick. Their contexts are as
// that of [Options.OnError].
type Trace struct {
	// Store wraps the Manager's store.
	Store func(store.Store) store.Store
	// Created is called for each new session.
	Created func(context.Context)
	// Ended is called for each session that this Manager ends. Without
	// listeners, sessions that time out just vanish from the store, unseen.
	Ended func(context.Context, Reason)
	// Lag is called with how overdue each piece of the cleaner's work was.
	Lag func(context.Context, time.Duration)
}

// resolve checks o and fills in the defaults that do not depend on the store.
func (o *Options) resolve() (Options, error) {
	var r Options
	if o != nil {
		r = *o
	}
	for _, d := range []struct {
		name  string
		value *time.Duration
		def   time.Duration
		most  time.Duration
	}{
		{"IdleTimeout", &r.IdleTimeout, 0, Never},
		{"Lifetime", &r.Lifetime, 0, Never},
		{"CleanupInterval", &r.CleanupInterval, time.Minute, Never},
		{"RotationGrace", &r.RotationGrace, 30 * time.Second, 24 * time.Hour},
		{"ListenerTimeout", &r.ListenerTimeout, 30 * time.Second, 24 * time.Hour},
		{"WatchInterval", &r.WatchInterval, 5 * time.Second, 24 * time.Hour},
		{"Retention", &r.Retention, 24 * time.Hour, Never},
	} {
		*d.value = cmp.Or(*d.value, d.def)
		if *d.value == 0 {
			continue
		}
		if err := checkDuration("Options."+d.name, *d.value); err != nil {
			return r, err
		}
		if *d.value > d.most {
			return r, fmt.Errorf("sojourn: Options.%s may be at most %v", d.name, d.most)
		}
	}
	r.MaxUserSessions = cmp.Or(r.MaxUserSessions, 1000)
	if r.MaxUserSessions < 0 || r.MaxUserSessions > maxUserSessions {
		return r, fmt.Errorf("sojourn: Options.MaxUserSessions must be from 1 to %d", maxUserSessions)
	}
	if r.Codec == nil {
		r.Codec = CBOR
	}
	return r, errors.Join(r.Cookie.resolve(), r.checkHeader(), r.checkTransforms())
}

// checkDuration refuses what is negative, and what is most likely a bare number
// of seconds.
func checkDuration(name string, d time.Duration) error {
	if d < time.Millisecond {
		return fmt.Errorf("sojourn: %s is %v, and must be a millisecond or more, such as 30*time.Minute", name, d)
	}
	return nil
}

// policy returns what the options, and the DSN of st, say about sessions.
func (o *Options) policy(st store.Store) (*record.Policy, error) {
	idle := o.IdleTimeout
	if ttl, ok := store.TTL(st); ok {
		ttl = cmp.Or(ttl, Never)
		if idle != 0 && idle != ttl {
			return nil, errors.New("sojourn: Options.IdleTimeout and the DSN's ttl differ: keep one")
		}
		idle = ttl
	}
	p := &record.Policy{
		Realm:      record.DefaultRealm,
		Idle:       record.Default{Length: millis.Of(cmp.Or(idle, 30*time.Minute)), Stated: idle != 0},
		Lifetime:   record.Default{Length: millis.Of(o.Lifetime), Stated: o.Lifetime != 0},
		Persistent: o.Cookie.Persistent,
		Grace:      millis.Of(o.RotationGrace),
		Retention:  millis.Of(o.Retention),

		KeepsRecords: func() bool { return store.KeepsRecords(st) },
	}
	if !p.Lifetime.Stated {
		p.Lifetime.Length = record.LifetimeBeside(p.Idle.Length)
	}
	if prefix := o.Cookie.prefix(); prefix != store.DefaultPrefix {
		p.Realm = record.NamedRealm(prefix)
	}
	p.Listening.Store(o.ListenersElsewhere)
	return p, nil
}
