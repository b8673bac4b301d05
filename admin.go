package sojourn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// cleanID forgives the space and the case of an id that a person has typed.
func cleanID(id string) (string, bool) {
	id = strings.ToUpper(strings.TrimSpace(id))
	return id, naming.IsID(id)
}

// lists reports whether r is a live session of this Manager's cookie.
func (m *Manager) lists(r *record.Record) bool {
	return r.Alive(clock.NowMillis()) && m.policy.Realm.Covers(r)
}

// Lookup returns the session with an id, or [ErrNotFound], without extending it.
// An id is no secret: this is for administration, not for authentication.
func (m *Manager) Lookup(ctx context.Context, id string) (*Session, error) {
	id, ok := cleanID(id)
	if !ok {
		return nil, ErrNotFound
	}
	row, err := m.sessions.Read(ctx, id)
	if err != nil {
		return nil, err
	}
	if !m.lists(&row.Value) {
		return nil, ErrNotFound
	}
	return m.view(id, row), nil
}

// All streams the live sessions, in no order and without extending any. A server
// that resizes or reshards meanwhile may give one twice.
//
// A record that cannot be read yields an error, and the loop goes on. Any other
// error is the last thing yielded.
func (m *Manager) All(ctx context.Context) iter.Seq2[*Session, error] {
	return func(yield func(*Session, error) bool) {
		for r, err := range m.sessions.Scan(ctx) {
			row, err := m.sessions.Decode(r, err)
			switch {
			case err != nil && !yield(nil, err):
				return
			case err == nil && m.lists(&row.Value) && !yield(m.view(r.Key, row), nil):
				return
			}
		}
	}
}

// List collects [Manager.All], each session once. If some records cannot be
// read, it returns the others with an error.
func (m *Manager) List(ctx context.Context) (all []*Session, err error) {
	_, err = m.distinct(ctx, func(s *Session) { all = append(all, s) })
	return all, err
}

// Count returns the number of live sessions. It reads them all, and treats errors
// as [Manager.List] does.
func (m *Manager) Count(ctx context.Context) (int, error) {
	return m.distinct(ctx, func(*Session) {})
}

func (m *Manager) distinct(ctx context.Context, visit func(*Session)) (int, error) {
	seen := map[[16]byte]struct{}{} // 80 bits of a random id tell it from the others.
	var failure error
	failures := 0
	for s, err := range m.All(ctx) {
		if err != nil {
			failure, failures = err, failures+1
			continue
		}
		id := [16]byte([]byte(s.ID()))
		if _, ok := seen[id]; !ok {
			seen[id] = struct{}{}
			visit(s)
		}
	}
	if failures > 1 {
		failure = fmt.Errorf("%w (the last of %d failures)", failure, failures)
	}
	return len(seen), failure
}

// Revoke ends the session with an id, and reports whether there was one. A
// damaged record counts as one, and is removed. For an id that a user sent, see
// [Manager.RevokeUserSession].
func (m *Manager) Revoke(ctx context.Context, id string) (bool, error) {
	id, ok := cleanID(id)
	if !ok {
		return false, nil
	}
	err := m.service.End(ctx, id, session.Row{}, record.Ending{Reason: record.Revoked})
	if errors.Is(err, ErrCorrupt) {
		err = m.db.Remove(m.db.Detach(ctx), id, 0)
	}
	return record.DidEnd(err)
}

// RevokeAll ends every session, and returns how many. One that starts meanwhile may
// be left. Records that need a newer build or a missing key are left too, and then
// there is an error.
func (m *Manager) RevokeAll(ctx context.Context) (int, error) {
	var n atomic.Int64
	removals := m.users.Removals()
	defer removals.Flush(ctx)
	end := m.ender(removals.Add)
	// The scan cannot see a session whose end is stored, and could still be undone.
	unconfirmed := m.db.ConfirmAll(ctx)
	err := table.InParallel(m.sessions.Scan(ctx), func(r store.Record, err error) error {
		row, err := m.sessions.Decode(r, err)
		if err == nil {
			err = end(ctx, r.Key, row, record.Ending{Reason: record.Revoked, OneOfMany: true})
		}
		if errors.Is(err, ErrCorrupt) {
			return m.db.Remove(ctx, r.Key, r.Version)
		}
		ended, err := record.DidEnd(err)
		if ended {
			n.Add(1)
		}
		return err
	})
	return int(n.Load()), cmp.Or(err, unconfirmed)
}
