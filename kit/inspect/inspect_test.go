package inspect_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

type wrapper struct{ store.Store }

func (w wrapper) Unwrap() store.Store { return w.Store }

func TestOf(t *testing.T) {
	const dataSource = "memory://?prefix=app:"
	s, err := store.Open(t.Context(), dataSource)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []store.Store{s, wrapper{s}} {
		if r, err := inspect.Of(t.Context(), s); err != nil || r.DSN != dataSource || r.Backend != "memory" || r.Prefix != "app:" {
			t.Errorf("%T: got %+v, %v", s, r, err)
		}
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if r, err := inspect.Of(t.Context(), s); !errors.Is(err, store.ErrClosed) || r.DSN != dataSource {
		t.Errorf("after Close: got %+v, %v", r, err)
	}
	opaque := struct{ store.Store }{memory.New()}
	if r, err := inspect.Of(t.Context(), opaque); err != nil || !reflect.DeepEqual(r, inspect.Report{}) {
		t.Errorf("no Inspector: got %+v, %v", r, err)
	}
}

func TestDescribeTLS(t *testing.T) {
	for checks, want := range map[[2]bool]string{
		{true, true}:   "chain and host name verified",
		{true, false}:  "host name NOT verified",
		{false, true}:  "chain NOT verified",
		{false, false}: "chain and host name NOT verified",
	} {
		if got := inspect.DescribeTLS(checks[0], checks[1]); !strings.HasSuffix(got, want) {
			t.Errorf("%v: got %q", checks, got)
		}
	}
}
