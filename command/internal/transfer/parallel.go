package transfer

import (
	"cmp"
	"context"
	"iter"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sojourn/sojourn/store"
)

// Enough calls are under way for a store to send them together, within a bound
// on the bytes that they hold.
const (
	maxCalls = 256
	maxBytes = 8 << 20
)

// inParallel calls work for each of all, and stops at its first error.
func inParallel(parent context.Context, all iter.Seq2[store.Record, error], work func(context.Context, store.Record, error) error) error {
	type job struct {
		store.Record
		err error
	}
	g, ctx := errgroup.WithContext(parent)
	room := semaphore.NewWeighted(maxBytes)
	jobs := make(chan job, maxCalls)
	for range maxCalls {
		g.Go(func() error {
			for j := range jobs {
				if err := work(ctx, j.Record, j.err); err != nil {
					return err
				}
				room.Release(int64(len(j.Value)))
			}
			return nil
		})
	}
	for r, err := range all {
		if room.Acquire(ctx, int64(len(r.Value))) != nil {
			break
		}
		select {
		case jobs <- job{r, err}:
		case <-ctx.Done():
		}
	}
	close(jobs)
	return cmp.Or(g.Wait(), parent.Err())
}
