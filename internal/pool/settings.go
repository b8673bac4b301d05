package pool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sojourn/sojourn/internal/shared"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// Limits are a pool's, with the defaults filled in.
type Limits struct {
	MaxSize, MaxIdle                int
	ConnectTimeout, CheckoutTimeout time.Duration
	MaxIdleTime, MaxLifetime        time.Duration
}

// LimitsOf returns the limits that a DSN sets, for a backend with this default size.
func LimitsOf(d *dsn.DSN, size int) (Limits, error) {
	p := d.Pool()
	l := Limits{
		ConnectTimeout: d.Timeout,
		MaxSize:        cmp.Or(p.MaxSize, max(size, p.InitialSize, p.MaxIdle)), CheckoutTimeout: p.CheckoutTimeout,
		// The cleaner, which runs each minute, keeps one of database/sql's connections open.
		MaxIdleTime: cmp.Or(p.MaxIdleTime, 2*time.Minute), MaxLifetime: cmp.Or(p.MaxLifetime, 30*time.Minute),
	}
	if l.MaxIdle = max(cmp.Or(p.MaxIdle, l.MaxSize), 0); p.InitialSize > l.MaxIdle {
		return l, errors.New("initial_pool_size is above max_idle_pool_size, which would close those connections at once")
	}
	return l, nil
}

// Key is all that decides what a pool's connections are, so that no store gains another's
// login or weaker TLS by sharing them. The zero Key shares with nobody.
type Key struct {
	settings [sha256.Size]byte
	tls      *tls.Config
	server   string
}

// KeyOf returns the Key of a store. own describes the backend's own settings, the DSN's
// user and password among them.
func KeyOf(ctx context.Context, d *dsn.DSN, cfg store.Config, l Limits, own ...string) (Key, error) {
	p, o := d.Pool(), d.TLSOptions()
	if !p.Persistent {
		return Key{}, nil
	}
	all := append([]string{p.PersistentID, o.CAFile, o.CertFile, o.KeyFile, o.ServerName, fmt.Sprint(l)}, own...)
	for _, check := range []*bool{o.VerifyPeer, o.VerifyPeerName} {
		all = append(all, fmt.Sprint(check == nil, check != nil && *check))
	}
	if cfg.Credentials != nil {
		user, password, err := cfg.Credentials(ctx)
		if err != nil {
			return Key{}, fmt.Errorf("credentials: %w", err)
		}
		all = append(all, user, password)
	}
	return Key{settings: sha256.Sum256(fmt.Appendf(nil, "%q", all)), tls: cfg.TLS}, nil
}

// Registry holds the pools that the stores of this process share.
type Registry[P io.Closer] struct{ open shared.Registry[Key, P] }

// Acquire returns the pool of a key for one server, calling open if there is none. It is
// closed when its last user calls release.
func (r *Registry[P]) Acquire(ctx context.Context, key Key, server string, open func() (P, error)) (_ P, release func() error, _ error) {
	if key == (Key{}) {
		r = new(Registry[P])
	}
	key.server = server
	return r.open.Acquire(ctx, key, open)
}
