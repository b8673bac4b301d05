package sojourn

import (
	"context"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
)

// Login saves the session, binds it to a user id of up to 512 bytes, and gives it
// a new token. The old token has no access from then on. Call it after each
// authentication, a repeated one too.
//
// The lifetime starts again, and the timeouts go back to the Manager's, but for those
// that were set through this Session. The session keeps its data, unless it belonged
// to another user: then it is destroyed, with any pending changes of keys, and a new
// one starts.
//
// After an error the session is as it was, or logged in. Its token may be new either
// way: the middleware sends it with the error, and without HTTP the client should be
// given [Session.Token].
func (s *Session) Login(ctx context.Context, user string) error {
	if user == "" || len(user) > record.MaxUserSize {
		return fmt.Errorf("sojourn: a user id must be 1 to %d bytes long, not %d", record.MaxUserSize, len(user))
	}
	return s.handle.Login(ctx, user)
}

// Rotate saves the session and gives it a new token. The old one works until the new
// one is first used, and then for [Options.RotationGrace]. If the old one keeps coming
// instead, the middleware sends another new one, so a lost response is no logout. If
// another request has just replaced the token, Rotate leaves it.
//
// Where the session gains privileges, use [Session.Login], which cuts the old
// token off at once.
func (s *Session) Rotate(ctx context.Context) error { return s.handle.Rotate(ctx) }

// Destroy logs out: it ends the session for good, with any other that a second cookie
// of the same name opens, and the middleware clears the cookie. The Session is then empty and
// unsaved, and a later Set starts a new one. It completes even if ctx is cancelled.
//
// A session that has already ended is no error. If a login has replaced this
// Session's token, Destroy has no power over it and returns [ErrEnded].
func (s *Session) Destroy(ctx context.Context) error { return s.handle.Destroy(ctx) }

// Invalidate ends the session that a token opens, and reports whether there was
// one. It completes even if ctx is cancelled.
func (m *Manager) Invalidate(ctx context.Context, token string) (bool, error) {
	t, ok := record.ParseToken(token)
	if !ok {
		return false, nil
	}
	return m.service.Invalidate(ctx, t, clock.NowMillis(), m.request(ctx) != nil)
}
