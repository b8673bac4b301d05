package sojourn

import (
	"context"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

// Reason says why a session ended.
type Reason string

// The reasons for an end.
const (
	ReasonIdle     = Reason(record.Idle)     // "idle": its idle timeout
	ReasonLifetime = Reason(record.Lifetime) // "lifetime": its absolute lifetime
	ReasonLogout   = Reason(record.Logout)   // "logout": Destroy, Invalidate, or a login as another user
	ReasonRevoked  = Reason(record.Revoked)  // "revoked": one of the Revoke methods, or the loss of its user's list
	ReasonLimit    = Reason(record.Limit)    // "limit": its user had too many sessions
)

// Ended tells a listener of a session's end.
type Ended struct {
	// Session has the id, the user and the data as they were last stored. It has
	// no token, and cannot be saved.
	Session *Session
	Reason  Reason
	At      time.Time
	// Attempt counts the deliveries of this end, from 1.
	Attempt int
}

// OnEnd adds a listener, which the cleaner calls for each session that ends. Add
// it before serving: sessions that are stored without it time out unheard.
//
// Each end goes to the listeners of one process, side by side. If one of them
// fails, panics or times out, or the process dies, the end goes to all of them
// again, after a pause that doubles from a second to an hour, for as long as
// [Options.Retention]. So a listener should be safe to repeat.
func (m *Manager) OnEnd(fn func(ctx context.Context, e Ended) error) {
	if fn == nil {
		panic("sojourn: OnEnd with a nil listener")
	}
	m.cleaner.Listen(func(ctx context.Context, id string, row session.Row) error {
		r := &row.Value
		return fn(m.hookContext(ctx), Ended{m.view(id, row), Reason(r.Ended), clock.Time(r.EndedAt), int(r.Delivery.Attempts)})
	})
}

// Cleanup makes one run of the cleaner, now, and waits for it. It delivers the
// ends that are due to this Manager's listeners, removes the caches of sessions
// that have timed out, and has the store reclaim expired records. Any number of
// processes may clean at once.
//
// It returns the store's failures. Those of listeners, and of single records, go
// to [Options.OnError].
func (m *Manager) Cleanup(ctx context.Context) error { return m.cleaner.Run(ctx) }

// StartCleaner runs [Manager.Cleanup] in the background at an interval, in place
// of any earlier one. [Open] and [New] call it with [Options.CleanupInterval].
// Failures go to [Options.OnError].
func (m *Manager) StartCleaner(interval time.Duration) error {
	if err := checkDuration("the cleaner's interval", interval); err != nil {
		return err
	}
	if interval == Never {
		interval = 0
	}
	return m.cleaner.Start(interval)
}

// StopCleaner stops the background cleaner. Listeners that are running have their
// context cancelled, and a second to return.
func (m *Manager) StopCleaner() { m.cleaner.Stop() }
