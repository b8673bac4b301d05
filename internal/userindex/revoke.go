package userindex

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// Revoke ends a user's sessions, but for the one whose id is except, and returns how
// many. It completes even if ctx is cancelled.
func (x *Index) Revoke(ctx context.Context, user, except string) (int, error) {
	ctx = x.lists.Detach(ctx)
	row, err := x.read(ctx, user)
	if err != nil {
		return 0, err
	}
	targets := row.Value.without(func(e entry) bool { return string(e.id[:]) == except || !x.tag.covers(e) })
	var n atomic.Int64
	done, now := slices.Clone(targets), clock.NowMillis()
	err = table.InParallel(slices.All(targets), func(i int, e entry) error {
		err := x.end(ctx, e.id.String(), session.Row{}, record.Ending{Reason: record.Revoked, User: user, OneOfMany: true})
		switch {
		case err == nil:
			n.Add(1)
		case errors.Is(err, store.ErrCorrupt):
			return x.sessions.Remove(ctx, e.id.String(), 0)
		case errors.Is(err, record.ErrOtherRealm), e.loggingIn(now):
			done[i] = entry{} // It stays listed, in case the login's second write to the list fails.
		}
		_, err = record.DidEnd(err)
		return err
	})
	if err == nil && len(done) > 0 {
		// An entry that a login has restamped meanwhile stays: its session may have been
		// bound after it was looked at.
		err = x.remove(ctx, user, row, done.hasUnchanged())
	}
	return int(n.Load()), err
}

// Removals gathers ended sessions, so that a user's list is rewritten once for many.
type Removals struct {
	index *Index
	mu    sync.Mutex
	users map[string]bool
	ids   map[sessionID]bool
}

// maxRemovals bounds the memory of a Removals.
const maxRemovals = 10_000

// Removals returns an empty batch. Call Flush at the end.
func (x *Index) Removals() *Removals {
	return &Removals{index: x, users: map[string]bool{}, ids: map[sessionID]bool{}}
}

// Add notes that a user's session has ended.
func (b *Removals) Add(ctx context.Context, user, id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users[user], b.ids[idOf(id)] = true, true
	if len(b.ids) < maxRemovals {
		return nil
	}
	return b.flush(ctx)
}

// Flush drops the entries that have been gathered. A failure is only reported, since
// they also expire.
func (b *Removals) Flush(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.index.lists.Report(ctx, b.flush(b.index.lists.Detach(ctx)))
}

func (b *Removals) flush(ctx context.Context) error {
	defer clear(b.users)
	defer clear(b.ids)
	return table.InParallel(maps.All(b.users), func(user string, _ bool) error {
		return b.index.remove(ctx, user, listRow{}, func(e entry) bool { return b.ids[e.id] })
	})
}
