package store_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// spy is a backend that keeps what it was opened with, and forgets to call Err.
type spy struct {
	store.Store
	Config   store.Config
	Password string
	closed   bool
}

var lastSpy *spy

func init() {
	store.Register("Spy", func(_ context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
		if d.Bool("fail", false) {
			return nil, io.EOF
		}
		lastSpy = &spy{Config: cfg, Password: d.Password}
		return lastSpy, nil
	})
}

func (s *spy) Close() error {
	s.closed = true
	return nil
}

func open(t *testing.T, dataSource string, opts ...store.Option) (store.Store, *spy) {
	t.Helper()
	s, err := store.Open(t.Context(), dataSource, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return s, lastSpy
}

func credentials(context.Context) (string, string, error) { return "app", "token", nil }

func TestOpenPassesOptions(t *testing.T) {
	_, b := open(t, "spy://")
	if c := b.Config; c.Prefix != store.DefaultPrefix || c.Logger == nil || c.TLS != nil || c.Credentials != nil || c.MustExist {
		t.Errorf("defaults: %+v", c)
	}
	config, logger := &tls.Config{}, slog.New(slog.DiscardHandler)
	_, b = open(t, "SPY://", store.WithDefaultPrefix("GT:"), store.WithTLSConfig(config), store.WithLogger(logger), store.WithCredentials(credentials), store.MustExist())
	if c := b.Config; c.Prefix != "GT:" || c.Logger != logger || c.TLS != config || c.Credentials == nil || !c.MustExist {
		t.Errorf("options: %+v", c)
	}
	if _, b = open(t, "spy://?prefix=own:", store.WithDefaultPrefix("GT:")); b.Config.Prefix != "own:" {
		t.Errorf("the DSN's prefix lost to %q", b.Config.Prefix)
	}
}

func TestOpenErrors(t *testing.T) {
	for _, tc := range []struct {
		dsn  string
		opts []store.Option
		want string
	}{
		{"kv.example:6379,password=s3c", nil, "not a URL"},
		{"spy://app:s3c@kv.example?fail", nil, "store: open spy://app:xxxxx@kv.example"},
		{"spy://app:s3c@kv.example", []store.Option{store.WithCredentials(credentials)}, "keep one"},
		{"spy://", []store.Option{store.WithDefaultPrefix(strings.Repeat("p", 101))}, "limit is 100"},
	} {
		s, err := store.Open(t.Context(), tc.dsn, tc.opts...)
		if s != nil || err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "s3c") {
			t.Errorf("%s: got %v, %v; want %q", tc.dsn, s, err, tc.want)
		}
	}
	if _, err := store.Open(t.Context(), "spy://?fail"); !errors.Is(err, io.EOF) {
		t.Errorf("the backend's error is lost in %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := store.Open(ctx, "spy://"); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: %v", err)
	}
}

func TestOpenRefusesAParameterThatTheBackendIgnored(t *testing.T) {
	_, err := store.Open(t.Context(), "spy://?colour=red")
	if err == nil || !strings.Contains(err.Error(), `"colour"`) || !lastSpy.closed {
		t.Errorf("got %v; closed: %v", err, lastSpy.closed)
	}
}

func TestAStoreShowsNoPassword(t *testing.T) {
	s, _ := open(t, "spy://app:s3c@kv.example")
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%t"} {
		fmt.Fprintf(&out, verb+" ", s)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "store", s)
	if strings.Count(out.String(), "spy://app:xxxxx@kv.example") != 6 || strings.Contains(out.String(), "s3c") {
		t.Error(out.String())
	}
}

type wrapper struct{ store.Store }

func (w wrapper) Unwrap() store.Store { return w.Store }

// plain has no Unwrap method.
type plain struct{ store.Store }

func TestTTL(t *testing.T) {
	for query, want := range map[string]string{"": "0s false", "ttl=0": "0s true", "ttl=90": "1m30s true"} {
		s, _ := open(t, "spy://?"+query)
		if got := fmt.Sprint(store.TTL(wrapper{wrapper{s}})); got != want {
			t.Errorf("%q: got %s; want %s", query, got, want)
		}
		if got := fmt.Sprint(store.TTL(&plain{wrapper{struct{ plain }{plain{s}}}})); got != want {
			t.Errorf("%q, embedded: got %s; want %s", query, got, want)
		}
	}
	if _, ok := store.TTL(&spy{}); ok {
		t.Error("a store with no DSN has a ttl")
	}
}

// timed is a backend that says what its timeout is.
type timed struct{ spy }

func (*timed) Timeout() time.Duration { return time.Hour }

func TestReadTimeout(t *testing.T) {
	silent, _ := open(t, "spy://")
	stated, _ := open(t, "spy://?read_timeout=20")
	for i, c := range []struct {
		s    store.Store
		want time.Duration
	}{{&spy{}, 0}, {silent, 0}, {stated, 20 * time.Second}, {plain{stated}, 20 * time.Second}, {&timed{}, time.Hour}, {wrapper{&timed{}}, time.Hour}} {
		if got := store.ReadTimeout(c.s); got != c.want {
			t.Errorf("store %d: got %v; want %v", i, got, c.want)
		}
	}
}

func TestPanicInCredentialsIsAnError(t *testing.T) {
	_, backend := open(t, "spy://", store.WithCredentials(func(context.Context) (string, string, error) { panic("boom") }))
	if _, _, err := backend.Config.Credentials(t.Context()); err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("got %v", err)
	}
}
