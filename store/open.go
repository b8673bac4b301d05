package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/sojourn/sojourn/store/dsn"
)

// DefaultPrefix names the namespace of a DSN with no prefix parameter.
const DefaultPrefix = "session:"

// Open connects to the store that a DSN names, so that a bad DSN fails at
// start-up. The program must import the scheme's backend. The context bounds
// the connecting only.
func Open(ctx context.Context, dataSource string, opts ...Option) (Store, error) {
	var cfg Config
	for _, opt := range opts {
		opt(&cfg)
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	d, err := dsn.Parse(dataSource)
	if err != nil {
		return nil, err
	}
	opener, err := lookUp(d.Scheme)
	if err != nil {
		return nil, err
	}
	if d.Prefix != "" {
		cfg.Prefix = d.Prefix
	}
	named := cfg.Prefix != ""
	if !named {
		cfg.Prefix = DefaultPrefix
	}
	if err := dsn.CheckPrefix(cfg.Prefix); err != nil {
		return nil, err
	}
	if cfg.Credentials != nil && d.Password != "" {
		return nil, errors.New("store: both the DSN and WithCredentials give a password: keep one")
	}
	if cfg.Credentials != nil {
		cfg.Credentials = cfg.Credentials.recovering
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := opener(ctx, d, cfg)
	if err != nil {
		return nil, fmt.Errorf("store: open %s: %w", d, err)
	}
	// No parameter is ignored, even by a backend that forgot to check.
	if err := d.Err(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &opened{Store: s, dsn: d, prefixNamed: named}, nil
}

// opened carries what a DSN says to the session layer, which may be handed the
// store alone.
type opened struct {
	Store
	dsn         *dsn.DSN
	prefixNamed bool
}

func (o *opened) Unwrap() Store  { return o.Store }
func (o *opened) String() string { return o.dsn.String() }

// Format keeps every verb from printing the backend's fields, a password among them.
func (o *opened) Format(f fmt.State, verb rune) { o.dsn.Format(f, verb) }

// MarshalText does the same for JSON and for log/slog.
func (o *opened) MarshalText() ([]byte, error) { return o.dsn.MarshalText() }

// HasDefaultPrefix reports whether neither the DSN nor an option named the namespace.
func (o *opened) HasDefaultPrefix() bool { return !o.prefixNamed }
