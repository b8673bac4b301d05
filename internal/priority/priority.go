// Package priority says which calls to a store are refused first when it is overloaded.
package priority

import "context"

// Level is how much a call matters.
type Level int

// The levels, from the first to be refused to the last.
const (
	Background Level = iota // nobody waits for it, and it is tried again
	Normal
	Change // of a request such as a POST, which may be a logout
	Finish // a later step of a login, whose earlier ones would be wasted
	End    // it ends a session

	Levels = iota
)

// Key is the key of a context's Level.
type Key struct{}

// With returns a context whose calls have a level.
func With(ctx context.Context, l Level) context.Context { return context.WithValue(ctx, Key{}, l) }

// Of returns the level of a context's calls.
func Of(ctx context.Context) Level {
	if l, ok := ctx.Value(Key{}).(Level); ok {
		return l
	}
	return Normal
}
