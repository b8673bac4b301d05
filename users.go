package sojourn

import (
	"context"

	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

// UserSessions returns a user's live sessions, oldest login first, without
// extending any. Under a request's context, [Info.Current] marks that request's.
// A damaged record is reported and left out.
func (m *Manager) UserSessions(ctx context.Context, user string) ([]*Session, error) {
	var ownID string
	if rq := m.request(ctx); rq != nil {
		own, err := rq.load(ctx)
		if err != nil {
			return nil, err
		}
		own.handle.Flush(ctx) // The list is to show this visit.
		ownID = own.ID()
	}
	found, err := m.users.Sessions(ctx, user)
	if err != nil {
		return nil, err
	}
	all := make([]*Session, len(found))
	for i, f := range found {
		all[i] = m.view(f.ID, f.Row)
		all[i].current = f.ID == ownID
	}
	return all, nil
}

// RevokeUser ends all of a user's sessions, and returns how many. It costs that
// user's sessions, whatever the size of the store.
func (m *Manager) RevokeUser(ctx context.Context, user string) (int, error) {
	return m.users.Revoke(ctx, user, "")
}

// RevokeOthers ends every other session of this session's user, and returns how
// many. It returns [ErrEnded] if this one is over.
func (s *Session) RevokeOthers(ctx context.Context) (int, error) {
	if err := s.handle.Refresh(s.m.db.Detach(ctx)); err != nil {
		return 0, err
	}
	id, r, _ := s.handle.Snapshot()
	return s.m.users.Revoke(ctx, string(r.User), id)
}

// RevokeUserSession ends the session id only if it is that user's, so the id may
// come straight from a form. It reports whether it did.
func (m *Manager) RevokeUserSession(ctx context.Context, user, id string) (bool, error) {
	id, ok := cleanID(id)
	if !ok || user == "" {
		return false, nil
	}
	return record.DidEnd(m.service.End(ctx, id, session.Row{}, record.Ending{Reason: record.Revoked, User: user}))
}
