// Package panics keeps a panic in the application's code from ending the process
// when that code runs on one of the library's goroutines.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic that was caught. As an error, it travels to whoever waits for
// the work, or to the error hook if nobody does.
type Panic struct {
	value any
	stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v\n%s", p.value, p.stack) }

// Catch returns fn's error, or a *Panic if fn panics.
func Catch(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{value, debug.Stack()}
		}
	}()
	return fn()
}

// Resume takes an error that Catch returned on another goroutine. It panics with
// the original value if that is a *Panic, and otherwise returns it.
func Resume(err error) error {
	if p, ok := err.(*Panic); ok { //nolint:errorlint // A wrapped one has already been made an ordinary error.
		panic(p.value)
	}
	return err
}
