package table

import (
	"cmp"
	"errors"
	"iter"
	"sync"

	"github.com/sojourn/sojourn/internal/panics"
)

// Parallelism is how many calls bulk work keeps under way, so that the store can
// send them together.
const Parallelism = 64

// ErrUnconfirmed marks the failure of a write that a read has since shown to be stored.
var ErrUnconfirmed = errors.New("sojourn: done on the primary, but unconfirmed, so repeat it")

// InParallel calls fn for each pair, and returns an error of theirs. It goes on
// past a record that cannot be read and past ErrUnconfirmed, and stops at any other
// failure. A panic in fn goes on in the caller.
func InParallel[K, V any](all iter.Seq2[K, V], fn func(K, V) error) error {
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		failure error
		stopped bool
	)
	slots := make(chan struct{}, Parallelism)
	for k, v := range all {
		slots <- struct{}{}
		mu.Lock()
		stop := stopped
		mu.Unlock()
		if stop {
			break
		}
		wg.Go(func() {
			defer func() { <-slots }()
			if err := panics.Catch(func() error { return fn(k, v) }); err != nil {
				mu.Lock()
				defer mu.Unlock()
				if _, panicked := errors.AsType[*panics.Panic](err); panicked || !stopped {
					failure, stopped = err, !Unreadable(err) && !errors.Is(err, ErrUnconfirmed)
				}
			}
		})
	}
	wg.Wait()
	return panics.Resume(failure)
}

// Together runs two functions side by side, so that their calls to the store share a
// round trip. It returns the first's error, or else the second's.
func Together(first, second func() error) error {
	done := make(chan error, 1)
	go func() { done <- panics.Catch(second) }()
	err := first()
	return cmp.Or(err, panics.Resume(<-done))
}
