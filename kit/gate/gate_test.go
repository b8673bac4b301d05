package gate

import (
	"context"
	"errors"
	"testing"

	"github.com/sojourn/sojourn/store"
)

func TestReasonsComeInOrder(t *testing.T) {
	var g Gate
	ctx, cancel := context.WithCancel(t.Context())
	check := func(input, want error) {
		t.Helper()
		if err := g.Check(ctx, input); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	check(nil, nil)
	check(store.ErrInvalidKey, store.ErrInvalidKey)
	cancel()
	check(store.ErrInvalidKey, context.Canceled)
	if g.Closed() || !g.Close() || g.Close() || !g.Closed() {
		t.Error("only the first Close should find the gate open")
	}
	check(store.ErrInvalidKey, store.ErrClosed)
}
