package sojourn

import (
	"errors"

	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/store"
)

// Errors of this package. Test for them with [errors.Is]. Any other error from
// a call that reaches the store is an outage, and says nothing of the session.
var (
	// ErrNotFound means that a token or id names no live session.
	ErrNotFound = errors.New("sojourn: no such session")
	// ErrEnded means that the session ended, or that a login took it over,
	// after it was loaded. Nothing was stored.
	ErrEnded = record.ErrEnded
	// ErrReplaced means that the session's token has been replaced, so the client
	// should try again with the one that it has now. It is a cause of
	// [Session.Watch]. The error of a write is then both this and ErrEnded.
	ErrReplaced = record.ErrReplaced
	// ErrHeaderSent means that a new token could not reach the client, so none
	// was made.
	ErrHeaderSent = session.ErrHeaderSent
	// ErrNoKey means that a record needs an encryption key or a [Transform]
	// that the Manager lacks. The record is left as it is.
	ErrNoKey = table.ErrNoKey

	// ErrTooLarge means that a session or a value is past its size limit. What
	// was stored stays.
	ErrTooLarge = store.ErrTooLarge
	// ErrCorrupt means that a record was overwritten with junk. The middleware
	// reports it, and goes on as if there were no session.
	ErrCorrupt = store.ErrCorrupt
	// ErrFormat means that a later release wrote a record. It is left as it is.
	ErrFormat = store.ErrFormat
)
