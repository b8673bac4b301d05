package command

import (
	"context"
	"slices"
	"testing"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	dsn := dsnOf(t, "valkey")
	visit(t, application(t, dsn, sojourn.Options{}), "user-1", nil)
	defer unchanged(t, rawStore(t, dsn))()
	got := objects[verdict](cli(t, exitOK, "check", dsn, "--json"))
	if len(got) != len(conformance.Rules(conformance.Harness{})) || slices.ContainsFunc(got, func(v verdict) bool { return !v.Passed }) {
		t.Errorf("got %+v", got)
	}
}

func TestCheckOfUnnamedMemory(t *testing.T) {
	t.Parallel()
	cli(t, exitOK, "check", "memory://").has("rules hold on memory://")
}

// careless deletes a record whatever its version.
type careless struct{ store.Store }

func (s careless) Delete(ctx context.Context, key string, _ store.Version) error {
	return s.Store.Delete(ctx, key, 0)
}

func init() {
	store.Register("careless", func(ctx context.Context, _ *dsn.DSN, cfg store.Config) (store.Store, error) {
		s, err := store.Open(ctx, "memory://careless", store.WithDefaultPrefix(cfg.Prefix))
		return careless{s}, err
	})
}

func TestCheckNamesABrokenRule(t *testing.T) {
	t.Parallel()
	cli(t, exitProblems, "check", "careless://", "-v").has("ok Open", "FAIL Delete/", "rule:", "seen:", "the store broke")
}
