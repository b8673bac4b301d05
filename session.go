package sojourn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

// Session is one view of a session: its data as it was loaded, and the changes
// that are yet to be saved. Read and change it through a [Key]. It is safe for
// concurrent use.
type Session struct {
	m       *Manager
	handle  session.Handle
	current bool // it belongs to the request at hand
}

// NewSession returns an empty session, which is stored and gets its token at the
// first [Session.Save]. Handlers use [Manager.Session] instead.
func (m *Manager) NewSession() *Session {
	s := &Session{m: m}
	s.handle.StartNew(&m.service)
	return s
}

// Load returns the session that a token opens, or [ErrNotFound], and extends its
// idle timeout. A malformed token costs no call to the store.
func (m *Manager) Load(ctx context.Context, token string) (*Session, error) {
	t, ok := record.ParseToken(token)
	if !ok {
		return nil, ErrNotFound
	}
	s := &Session{m: m}
	switch found, err := s.handle.StartLoaded(ctx, &m.service, t); {
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrNotFound
	}
	return s, nil
}

// view returns a session that was not opened by a token.
func (m *Manager) view(id string, row session.Row) *Session {
	s := &Session{m: m}
	s.handle.StartView(&m.service, id, row)
	return s
}

// Token returns the secret that opens the session. It is empty until the
// session is saved, and on a session that was not opened by one.
func (s *Session) Token() string { return s.handle.Token() }

// ID returns the session's id, or "" until it is saved. The id stays through
// rotation and gives no access, so it is safe to show and to log.
func (s *Session) ID() string { return s.handle.ID() }

// User returns the user that [Session.Login] bound the session to, or "".
func (s *Session) User() string { return s.handle.User() }

// Keys returns the names of the session's keys, sorted.
func (s *Session) Keys() []string { return s.handle.Keys() }

// Info describes a stored session, as a devices page shows it.
type Info struct {
	Created  time.Time // its start, or its last login
	LastSeen time.Time // to within a minute
	Ends     time.Time // if it is not used again; zero: never
	// Addr and UserAgent are kept for sessions with a user. They come from the
	// client, so escape them like any other input.
	Addr, UserAgent string
	Persistent      bool // its cookie outlasts the browser
	Current         bool // it belongs to the request whose context listed it
	Size            int  // of its names and encoded values, in bytes
}

// Info describes the session as it was last read or saved.
func (s *Session) Info() Info {
	_, r, _ := s.handle.Snapshot()
	return Info{
		Created: clock.Time(r.Created), LastSeen: clock.Time(r.Seen), Ends: clock.Time(millis.Earlier(r.Deadline(), r.EndedAt)),
		Addr: string(r.Addr), UserAgent: string(r.Agent),
		Persistent: r.Persistent, Current: s.current, Size: len(r.Values),
	}
}

// Format prints the session's id under every verb, and never its token or data.
func (s *Session) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "sojourn.Session(%s)", s.ID()) }

// Save stores the session's changes. Keys that it did not change keep whatever
// other requests have stored meanwhile. It returns [ErrEnded] if the session is
// over, and never brings one back.
//
// The middleware saves before the response's header leaves, and again after the
// handler if more has changed, so a handler rarely needs to.
func (s *Session) Save(ctx context.Context) error { return s.handle.Save(ctx) }

// SetIdleTimeout gives the session an idle timeout of its own, or none with
// [Never], from the next save on. As with [Options.Lifetime], the default
// lifetime gives way to an idle timeout that it would cut short.
func (s *Session) SetIdleTimeout(d time.Duration) error {
	return s.choose("the idle timeout", d, record.Choice{Idle: d})
}

// SetLifetime gives the session a lifetime of its own, or none with [Never], from
// the next save on. It counts from the session's start or last login, so one
// that has already run out ends the session.
func (s *Session) SetLifetime(d time.Duration) error {
	return s.choose("the lifetime", d, record.Choice{Lifetime: d})
}

// Remember is "remember me": it sets both timeouts to d, and makes the cookie
// outlast the browser. Like them, it is kept through rotation, and until the next
// [Session.Login] in another request.
func (s *Session) Remember(d time.Duration) error {
	return s.choose("the time to remember", d, record.Choice{Idle: d, Lifetime: d, Persistent: true})
}

func (s *Session) choose(name string, d time.Duration, c record.Choice) error {
	err := checkDuration(name, d)
	if err == nil {
		s.handle.Choose(c)
	}
	return err
}

// Watch returns a context for a long connection, such as a WebSocket or a stream
// of events. Its [context.Cause] is [ErrEnded] when the session ends, and
// [ErrReplaced] when a later login gives it a new token: the client is then still
// signed in, and should connect again. It ends at once if this Manager makes the
// change, and otherwise within [Options.WatchInterval]. An unsaved session counts as
// ended.
//
// Watching does not extend the session, and an outage does not end the context.
// One goroutine serves all of a Manager's watches. Call stop when the connection
// closes.
func (s *Session) Watch(ctx context.Context) (_ context.Context, stop context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	switch id, r, err := s.handle.Snapshot(); {
	case errors.Is(err, ErrReplaced):
		cancel(ErrReplaced)
	case err != nil:
		cancel(ErrEnded)
	default:
		return ctx, s.m.watcher.Add(ctx, id, r.Logins, cancel)
	}
	return ctx, func() { cancel(nil) }
}
