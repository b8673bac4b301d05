// Package session drives an open session: one request's or one job's use of it,
// from the load, through its pending changes, to the save and the token that the
// client is due. It knows nothing of HTTP, so any transport can use it.
//
// The rules of a session's life are in package record. This package reads the clock,
// draws the tokens, and stores what those rules decide.
package session

import (
	"context"
	"crypto/rand"

	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
)

type (
	// Table is the sessions' records, by id.
	Table = table.Table[record.Record]
	// Row is one of them, as it was last seen.
	Row = table.Row[record.Record]
	// Edit is a change to one of them.
	Edit = table.Edit[record.Record]
)

// NewTable returns the table of sessions. stored is told of each write.
func NewTable(db *table.DB, p *record.Policy, stored func(ctx context.Context, id string, before, after record.Record)) *Table {
	return table.New(db, table.Schema[record.Record]{
		Content: func(r record.Record) int { return len(r.Values) },
		Kind:    wire.Session,
		Decode:  record.Decode,
		Encode:  func(dst []byte, r record.Record, now int64) wire.Encoded { return r.Encode(p, dst, now) },
		Advance: (*record.Record).TimeOut,
		Stored:  stored,
	})
}

// Service is what open sessions need. The features above this package fill it in.
type Service struct {
	Sessions *Table
	Policy   *record.Policy
	Users    UserIndex
	End      EndFunc
	// SweepCache removes the cache entries that a session can no longer reach.
	SweepCache func(ctx context.Context, id string) error
}

// EndFunc ends a session so that no failover undoes it, starting from base. Its
// errors are those of [record.Record.End], and the store's.
type EndFunc func(ctx context.Context, id string, base Row, e record.Ending) error

// UserIndex lists each user's sessions.
type UserIndex interface {
	// Add lists a session that is about to log in, until some time. Once it has, the
	// caller passes its record to confirm.
	Add(ctx context.Context, user, id string, until int64) (confirm func(context.Context, *record.Record) error, err error)
	// Verify returns the proof that a session is listed. If it is not, Verify ends it
	// and returns record.ErrEnded.
	Verify(ctx context.Context, id string, r *record.Record) (record.Listing, error)
	// NoteDeadline is told when a session's deadline has moved earlier.
	NoteDeadline(ctx context.Context, id string, r *record.Record) error
}

// newID returns 130 random bits, for an id or a secret.
func newID() string { return rand.Text()[:naming.IDSize] }

func newToken(id string) record.Token { return record.MakeToken(id, newID()) }
