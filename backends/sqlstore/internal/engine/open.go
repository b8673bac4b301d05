package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sojourn/sojourn/internal/shared"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// defaultPoolSize is a connection for each lane, and two for listings.
const defaultPoolSize = (1+int(kinds))*lanes + 2

type poolKey struct {
	settings [sha256.Size]byte
	tls      *tls.Config
}

var persistent shared.Registry[poolKey, *database]

// Register serves DSNs of the schemes. configure reads the parameters that are
// its database's own, and neither connects nor creates anything.
func Register(configure func(*dsn.DSN, store.Config) (Server, error), schemes ...string) {
	for _, scheme := range schemes {
		store.Register(scheme, func(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
			name, params := d.Text("table"), d.Pool()
			server, err := configure(d, cfg)
			if err = cmp.Or(err, d.Err()); err != nil {
				return nil, err
			}
			if name == "" && d.Has("table") {
				return nil, errors.New("table is empty: name one, or leave the parameter out")
			}
			return open(ctx, d, cfg, server, name, params)
		})
	}
}

func open(ctx context.Context, d *dsn.DSN, cfg store.Config, server Server, name string, params dsn.Pool) (store.Store, error) {
	t, err := newTable(server.Dialect, name, cfg.Prefix)
	if err != nil {
		return nil, err
	}
	timeout := t.defaultTimeout()
	if d.Has("read_timeout") {
		timeout = d.ReadTimeout
	}
	maxSize := cmp.Or(params.MaxSize, max(defaultPoolSize, params.InitialSize))
	if server.Single {
		if max(params.MaxSize, params.InitialSize) > 1 {
			return nil, errors.New("this database lives in one connection: remove the pool sizes")
		}
		maxSize = 1
	}
	maxIdle := cmp.Or(params.MaxIdle, maxSize)
	if params.InitialSize > maxIdle {
		return nil, errors.New("initial_pool_size is above max_idle_pool_size")
	}

	// Time to connect to each host, and then for the statements.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(1+len(server.Dial))*d.Timeout+timeout)
	defer cancel()
	connect := func() (*database, error) {
		base := &database{server: server, credentials: cfg.Credentials, timeout: d.Timeout}
		base.db = sql.OpenDB(connector{base})
		base.db.SetMaxOpenConns(maxSize)
		base.db.SetMaxIdleConns(maxIdle)
		if err := (&pool{db: base.db, dialect: t.Dialect}).warm(ctx, params.InitialSize); err != nil {
			return nil, errors.Join(err, base.Close())
		}
		return base, nil
	}
	registry, key := new(shared.Registry[poolKey, *database]), poolKey{tls: cfg.TLS}
	if params.Persistent {
		user, password, err := server.login(ctx, cfg.Credentials)
		if err != nil {
			return nil, err
		}
		registry, key.settings = &persistent, sha256.Sum256(fmt.Appendf(nil, "%q %d %d %d %d",
			[]string{t.name, server.Identity, user, password, params.PersistentID}, params.InitialSize, maxSize, maxIdle, d.Timeout))
	}
	base, release, err := registry.Acquire(ctx, key, connect)
	if err != nil {
		return nil, err
	}
	// With no retries and no checkout_timeout, a wrong DSN fails at once, and says why.
	if err := t.ensure(ctx, &pool{db: base.db, dialect: t.Dialect}, !cfg.MustExist); err != nil {
		return nil, errors.Join(err, release())
	}
	params.MaxSize = maxSize
	s := newStore(&pool{db: base.db, dialect: t.Dialect, params: params}, t, timeout, release)
	s.link = base.newest.Load
	return s, nil
}

// warm holds n connections at once, so that the pool makes as many.
func (p *pool) warm(ctx context.Context, n int) error {
	if n <= 0 {
		return nil
	}
	return p.do(ctx, func(*call) error { return p.warm(ctx, n-1) })
}

// Login returns the user and password of a DSN, which JDBC gives as parameters.
func Login(d *dsn.DSN, cfg store.Config) (user, password string, err error) {
	user, password = d.Text("user", "username"), d.Text("password")
	switch {
	case user != "" && d.User != "" && user != d.User, password != "" && d.Password != "" && password != d.Password:
		return "", "", errors.New("the user or password before the @ differs from the one in a parameter: keep one")
	case password != "" && cfg.Credentials != nil:
		return "", "", errors.New("both the DSN and WithCredentials give a password: keep one")
	}
	return cmp.Or(user, d.User), cmp.Or(password, d.Password), nil
}
