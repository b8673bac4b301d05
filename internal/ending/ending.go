// Package ending ends sessions for good, tells listeners of their ends, and runs the
// cleaner. It works on records, and has no token.
package ending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// Ender ends sessions.
type Ender struct {
	Sessions *session.Table
	Policy   *record.Policy
	// Unlist, if set, drops an ended session from its user's list.
	Unlist func(ctx context.Context, user, id string) error
	Caches Caches
}

// End is a [session.EndFunc]. It completes even if ctx is cancelled.
func (x Ender) End(ctx context.Context, id string, base session.Row, e record.Ending) error {
	ctx = x.Sessions.Detach(priority.With(ctx, priority.End))
	err := x.end(ctx, id, base, e)
	if _, failure := record.DidEnd(err); failure != nil && e.OneOfMany {
		if row, readErr := x.Sessions.Read(ctx, id); readErr == nil && !row.Value.Alive(clock.NowMillis()) {
			return fmt.Errorf("%w: %w", table.ErrUnconfirmed, err)
		}
	}
	return err
}

func (x Ender) end(ctx context.Context, id string, base session.Row, e record.Ending) error {
	for {
		row, err := x.Sessions.Update(ctx, id, base, session.Edit{Confirm: true, Apply: func(r *record.Record, now int64) error {
			return r.End(x.Policy, e, now)
		}})
		if err == nil {
			x.tidy(ctx, id, &row.Value, e.TidyLater)
		}
		if !errors.Is(err, record.ErrEnded) || errors.Is(err, record.ErrReplaced) {
			return err
		}
		alive, err := x.confirmEnded(ctx, id)
		if !alive {
			return cmp.Or(err, record.ErrEnded)
		}
		base = session.Row{}
	}
}

// tidy removes what an ended session leaves behind. A failure is only reported: the
// session is over, and the rest expires.
func (x Ender) tidy(ctx context.Context, id string, r *record.Record, later bool) {
	listed, cached := r.SignedIn() && x.Unlist != nil, r.CacheEpoch != 0
	if !listed && !cached {
		return
	}
	id, user := strings.Clone(id), string(r.User) // The id may be part of a request's header.
	// Until it is unlisted, the session may count against its user's limit.
	job := table.Job{Key: "tidy " + id, By: clock.Now(), Do: func(ctx context.Context) (err error) {
		if listed {
			err = x.Unlist(ctx, user, id)
		}
		if cached {
			err = errors.Join(err, x.Caches.Sweep(ctx, id))
		}
		return err
	}}
	x.Sessions.Run(ctx, job, later)
}

// confirmEnded waits until whichever write ended a session is safe from a failover.
//
// The answer may come from a new primary that never had that write, so a record
// that is still there is read again, to report whether the session is alive.
func (x Ender) confirmEnded(ctx context.Context, id string) (alive bool, err error) {
	var row session.Row
	exists, err := x.Sessions.Confirm(ctx, id)
	if exists {
		row, err = x.Sessions.Read(ctx, id)
	}
	if err != nil && !errors.Is(err, store.ErrCorrupt) {
		return false, fmt.Errorf("sojourn: confirm the end of session %s: %w", id, err)
	}
	return err == nil && row.Value.Alive(clock.NowMillis()), nil
}
