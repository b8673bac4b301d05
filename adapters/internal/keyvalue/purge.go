package keyvalue

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/store"
)

// startPurging purges s at each interval, until stop is called or s is closed.
func startPurging(s store.Store, interval time.Duration, log *slog.Logger) (stop func()) {
	if interval < 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var purger sync.WaitGroup
	purger.Go(func() {
		for clock.Sleep(ctx, interval) == nil {
			switch err := panics.Catch(func() error { _, err := s.Purge(ctx); return err }); {
			case errors.Is(err, store.ErrClosed), ctx.Err() != nil:
				return
			case err != nil:
				log.ErrorContext(ctx, "sojourn: purging expired records", "error", err)
			}
		}
	})
	return func() {
		cancel()
		purger.Wait()
	}
}
