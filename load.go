package sojourn

import (
	"context"
	"errors"
	"fmt"
)

// Load returns the session that a token opens, or [ErrNotFound], and extends its
// idle timeout. A malformed token costs no call to the store.
func (m *Manager) Load(ctx context.Context, token string) (*Session, error) {
	token, ok := cleanToken(token)
	if !ok {
		return nil, ErrNotFound
	}
	s := &Session{m: m}
	st, err := s.find(ctx, token)
	if err == nil && s.id != "" {
		err = s.use(ctx, st)
	}
	if err != nil {
		return nil, err
	}
	if s.id == "" {
		return nil, ErrNotFound
	}
	return s, nil
}

// find reads the record that a well-formed token names, and makes it the
// session's if the token opens it.
func (s *Session) find(ctx context.Context, token string) (standing, error) {
	id := token[:idSize]
	d, err := s.m.sessions.read(ctx, id)
	if err != nil {
		return unknown, fmt.Errorf("sojourn: load session: %w", err)
	}
	now := nowMillis()
	st := d.val.standingOf(s.m.hashOf(token), now)
	if st == current || st == rotated {
		s.id, s.token = id, token
		s.adopt(d, now)
	}
	return st, nil
}

// use does the writing that a load may owe: a touch, the start of a grace, the
// look at the user's list, or the mark of a timeout. If the session turns out
// to have ended, s is left unsaved.
func (s *Session) use(ctx context.Context, st standing) error {
	r, now := &s.doc.val, s.loaded
	firstUse := r.unused && st == current
	if r.alive(now) && !firstUse && !s.touchDue(r, now) && !r.needsListing(now) && !s.m.unwatched(r) {
		return nil
	}
	err := s.checkListing(ctx, now)
	if err == nil {
		trusted := r.alive(now)
		err = s.write(ctx, edit[record]{apply: func(r *record, now int64) error {
			if !r.unused || s.token == "" || r.standingOf(s.m.hashOf(s.token), now) != current {
				return errUnchanged
			}
			r.firstUse(now + millis(s.m.opts.RotationGrace))
			return nil
		}})
		// A server that is full refuses the touch. That must not stop a reader,
		// and above all not a logout.
		if err != nil && trusted && !errors.Is(err, ErrEnded) && !errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			s.m.report(ctx, fmt.Errorf("sojourn: extend session: %w", err))
			err, s.failed = nil, nil
		}
	}
	if errors.Is(err, ErrEnded) {
		token := s.token
		s.forget()
		s.presented, s.over = token, errors.Is(err, errTakenOver)
		return nil
	}
	return err
}

func (s *Session) touchDue(r *record, now int64) bool {
	return !s.passive && now-r.seen >= r.slack()
}

// renew adds to any write what a use of the session owes its record, and reports
// whether that alone is worth storing.
func (s *Session) renew(r *record, now int64) bool {
	if !s.touchDue(r, now) && !s.m.unwatched(r) && !r.needsListing(now) {
		return false
	}
	r.watched = r.watched || s.m.listening()
	r.dropLapsed(now)
	if !s.passive {
		r.seen = max(r.seen, now)
		s.noteClient(r)
	}
	if s.proof.covers(r, now) {
		r.checked, r.listed = s.proof.at, later(r.listed, s.proof.until)
	}
	return true
}

// noteClient records where a user's session is being used.
func (s *Session) noteClient(r *record) {
	if s.req != nil && len(r.user) > 0 {
		r.addr, r.agent = s.req.client()
	}
}
