// Package ending ends sessions for good, tells listeners of their ends, and runs the
// cleaner. It works on records, and has no token.
package ending

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/store"
)

// Ender ends sessions.
type Ender struct {
	Sessions *session.Table
	Policy   *record.Policy
	// Tidy removes what an ended session leaves behind. Its failure is only reported:
	// the session is over, and the rest expires.
	Tidy func(ctx context.Context, id string, r *record.Record) error
}

// End is a [session.EndFunc]. It completes even if ctx is cancelled.
func (x Ender) End(ctx context.Context, id string, base session.Row, e record.Ending) error {
	ctx = x.Sessions.Detach(ctx)
	for {
		row, err := x.Sessions.Update(ctx, id, base, session.Edit{Confirm: true, Apply: func(r *record.Record, now int64) error {
			return r.End(x.Policy, e, now)
		}})
		if err == nil {
			x.Sessions.Report(ctx, x.Tidy(ctx, id, &row.Value))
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
