package session

import (
	"context"
	"errors"
	"sync"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
)

// Handle is an open session: its record as it was last seen, and the changes that
// are yet to be saved. It is safe for concurrent use.
//
// Start it once, with [Handle.StartNew], [Handle.StartLoaded], [Handle.StartView] or
// [Request.Start].
type Handle struct {
	svc *Service
	req *Request // nil outside a request

	// mu is held over calls to the store. So that a logger can ask for the id and the
	// user during one, those two are written under nameMu as well.
	mu, nameMu sync.Mutex

	id     string // empty if it has never had a record
	row    Row
	readAt int64          // when row was known to be true
	index  valueIndex     // of row's values
	proof  record.Listing // its own last look at the user's list
	owed   *owedTouch     // nil unless there is one
	auth   credentials

	pending pending
	chosen  record.Choice // all the timeouts that were chosen through it, saved or not

	// unfinished, if set, ends the previous user's session, which a Login failed to.
	unfinished func(context.Context) error

	failure  error // the store failed, and has not been written to since
	tooLarge bool  // a call has told its caller that the changes do not fit
	owes     tokenOwed
	state    state
	passive  bool // using it does not extend the idle timeout; fixed at the start
}

// state is where a Handle stands to the store.
type state byte

const (
	unsaved    state = iota // it has no record, and the first write makes one
	live                    // it had a live record, when it last looked
	superseded              // its token was replaced; the client may have the new one
	ended                   // its session is over
)

// err returns why a Handle in this state cannot write, or nil.
func (s state) err() error {
	switch s {
	case superseded:
		return record.ErrSuperseded
	case ended:
		return record.ErrEnded
	}
	return nil
}

// credentials are how a Handle came by its session. A view has none.
type credentials struct {
	token   record.Token // the newest that it has
	hash    record.Hash  // of token
	shown   *record.Hash // of the one that the client is known to have, if that is an earlier one
	arrived int64        // when the client showed that
	// unrecorded says that its showing has changed the record, and the store lacks that.
	unrecorded bool

	// barredFrom is the id of the session whose login replaced the client's token. Its
	// user may come back to it by logging in again.
	barredFrom string
}

// freshFor is how long a record that was just read or written is not read again
// merely to be sure of it.
const freshFor = millis.Second

// StartNew makes h an empty session, which the first Save stores even so.
func (h *Handle) StartNew(svc *Service) { h.svc, h.pending.evenIfEmpty = svc, true }

// StartView makes h a session that no token opened, such as an administrator's.
// Using it does not extend it.
func (h *Handle) StartView(svc *Service, id string, row Row) {
	h.svc, h.passive, h.state, h.id = svc, true, live, id
	h.adopt(row, clock.NowMillis())
	if row.Value.Ended != "" {
		h.state = ended
	}
}

// Token returns the newest token, or "".
func (h *Handle) Token() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(h.auth.token)
}

// ID returns the session's id, or "".
func (h *Handle) ID() string {
	h.nameMu.Lock()
	defer h.nameMu.Unlock()
	return h.id
}

// User returns the session's user, or "".
func (h *Handle) User() string {
	h.nameMu.Lock()
	defer h.nameMu.Unlock()
	return string(h.row.Value.User)
}

// Snapshot returns the id and the record as it was last seen, with any touch that is owed.
// The error says why the session is not known to be live, if it is not: an unsaved one
// counts as ended.
func (h *Handle) Snapshot() (id string, r record.Record, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = h.state.err(); h.state == unsaved {
		err = record.ErrEnded
	}
	if r = h.row.Value; h.owed != nil {
		r.Touch(h.svc.Policy, h.owed.use, h.owed.use.At)
	}
	return h.id, r, err
}

// adopt makes row the Handle's view of its record.
func (h *Handle) adopt(row Row, now int64) {
	h.nameMu.Lock()
	defer h.nameMu.Unlock()
	h.row, h.readAt, h.index = row, now, valueIndex{}
}

// moveTo gives the Handle another session's id, or none.
func (h *Handle) moveTo(id string) {
	h.nameMu.Lock()
	defer h.nameMu.Unlock()
	h.id, h.proof = id, record.Listing{}
}

func (h *Handle) holder() record.Holder {
	return record.Holder{Logins: h.row.Value.Logins, Token: h.auth.hash, Shown: h.auth.shownHash()}
}

func (c *credentials) shownHash() record.Hash {
	if c.shown != nil {
		return *c.shown
	}
	return c.hash
}

// takeToken gives the Handle a new token of a live session, which the client is due.
func (h *Handle) takeToken(token record.Token, hash record.Hash, why tokenOwed) {
	if token.ID() != h.id {
		h.moveTo(token.ID())
		h.auth.shown = nil
	} else if h.auth.shown == nil {
		h.auth.shown = new(h.auth.hash)
	}
	h.state, h.owes = live, max(h.owes, why)
	h.auth.token, h.auth.hash, h.auth.barredFrom = token, hash, ""
	h.pending.evenIfEmpty = false
	h.pending.serial++
}

// release makes the Handle unsaved. It keeps its pending changes.
func (h *Handle) release() {
	h.state = unsaved
	h.dropTouch()
	h.moveTo("")
	h.auth = credentials{arrived: h.auth.arrived}
	h.adopt(Row{}, 0)
	h.pending.serial++
}

// noteEnd moves the Handle out of the live state, if err says that its session has.
func (h *Handle) noteEnd(err error) {
	switch {
	case errors.Is(err, record.ErrReplaced):
		h.state = superseded
	case errors.Is(err, record.ErrEnded):
		h.state = ended
	}
}

// Context returns the context for the session's calls to the store. In a request
// they go on when the client has gone, so that what it asked for is not left half
// done. A deadline still holds.
func (h *Handle) Context(ctx context.Context) (context.Context, context.CancelFunc) {
	if h.req == nil {
		return ctx, func() {}
	}
	return h.svc.keepOnlyDeadline(ctx, new(detach.Detached))
}

func (s *Service) keepOnlyDeadline(ctx context.Context, room *detach.Detached) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return s.Sessions.DetachIn(room, ctx), func() {}
}
