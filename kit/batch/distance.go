package batch

import (
	"sync/atomic"
	"time"
)

// Distance is how far away a server is, as its batchers find it. Near one, a second lane
// hides the round trip, and more would only make batches smaller. Across a network, a
// call that waits for a lane waits for most of a round trip.
type Distance struct {
	// Lanes is how many batches of a kind may be under way to a server that is far.
	Lanes int

	slow atomic.Int32 // round trips in a row, up to farAfter
}

const (
	// nearWithin is a time that some round trips to a near server beat, however busy it is.
	nearWithin = 500 * time.Microsecond
	farAfter   = 32
)

func (d *Distance) far() bool { return d != nil && d.slow.Load() >= farAfter }

func (d *Distance) observe(took time.Duration) {
	switch {
	case d == nil:
	case took < nearWithin:
		d.slow.Store(0)
	case !d.far():
		d.slow.Add(1)
	}
}
