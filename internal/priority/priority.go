// Package priority says which calls to a store are refused first when it is overloaded or full.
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

type upkeepKey struct{}

// Upkeep marks a write that makes its record longer and adds none of the application's data,
// as a touch or an end may. A store that is full should take it.
func Upkeep(ctx context.Context) context.Context { return context.WithValue(ctx, upkeepKey{}, true) }

// IsUpkeep reports whether ctx comes from Upkeep.
func IsUpkeep(ctx context.Context) bool { return ctx.Value(upkeepKey{}) != nil }
