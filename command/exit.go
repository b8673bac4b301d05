package command

import (
	"errors"
	"fmt"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/store"
)

// The exit codes, as docs/command.md lists them.
const (
	exitOK          = 0
	exitFailed      = 1 // the store or the output failed
	exitUsage       = 2
	exitNotFound    = 3
	exitProblems    = 4 // the command ran to its end, and found something amiss
	exitDeclined    = 5
	exitInterrupted = 130
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func failf(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, sojourn.ErrNotFound):
		return exitNotFound
	case unreadable(err):
		return exitProblems
	}
	return exitFailed
}

// unreadable reports whether err concerns one record, and not the whole store.
func unreadable(err error) bool { return store.Unreadable(err) || errors.Is(err, sojourn.ErrNoKey) }

// explain adds the command's cure to an error whose own is for programmers.
func explain(err error) string {
	if errors.Is(err, sojourn.ErrNoKey) {
		return err.Error() + "\nIf the store is encrypted, give the application's keys in " + keysVar + " or --keys-file."
	}
	return err.Error()
}
