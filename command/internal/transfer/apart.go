package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/store"
)

// probes is enough to find a server that two sharded stores have in common.
const probes = 16

// checkApart returns ErrSame if what is written to one end shows at the other.
// Asking the stores sees through any alias, link, scheme or proxy.
func checkApart(ctx context.Context, from, to End) error {
	// Where a server just joins prefix and key, a: holds the keys of a:b: too.
	var fromPad, toPad string
	if rest, ok := strings.CutPrefix(to.Prefix, from.Prefix); ok && store.CheckKey(rest) == nil {
		fromPad = rest
	} else if rest, ok := strings.CutPrefix(from.Prefix, to.Prefix); ok && store.CheckKey(rest) == nil {
		toPad = rest
	}
	var g errgroup.Group
	for range probes {
		key := ownPrefix + rand.Text()[:20]
		g.Go(func() error { return probe(ctx, from, fromPad+key, to, toPad+key) })
	}
	return g.Wait()
}

func probe(ctx context.Context, from store.Store, fromKey string, to store.Store, toKey string) error {
	if _, err := to.Create(ctx, store.Record{Key: toKey, Expires: clock.Now().Add(time.Hour)}); err != nil {
		return destinationError(err)
	}
	_, found := from.Get(ctx, fromKey)
	removed := to.Delete(context.WithoutCancel(ctx), toKey, 0)
	switch {
	case found == nil:
		return ErrSame
	case !errors.Is(found, store.ErrNotFound):
		return sourceError(found)
	}
	return destinationError(removed)
}
