package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	connpool "github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// defaultPoolSize is a connection for each lane, and two for listings.
const defaultPoolSize = (1+int(kinds))*lanes + 2

var databases connpool.Registry[*database]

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
	size := defaultPoolSize
	if server.Single {
		if max(params.MaxSize, params.InitialSize, params.MaxIdle) > 1 || params.MaxIdle < 0 {
			return nil, errors.New("this database lives in one connection: remove the pool sizes")
		}
		size = 1
	}
	limits, err := connpool.LimitsOf(d, size)
	if err != nil {
		return nil, err
	}

	// Time to connect to each host, and then for the statements.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(1+len(server.Dial))*d.Timeout+timeout)
	defer cancel()
	key, err := connpool.KeyOf(ctx, d, cfg, limits, t.name, server.Identity, server.User, server.Password)
	if err != nil {
		return nil, err
	}
	base, release, err := databases.Acquire(ctx, key, "", func() (*database, error) { return newDatabase(server, cfg.Credentials, d.Timeout, limits), nil })
	if err != nil {
		return nil, err
	}
	// With no retries and no checkout_timeout, a wrong DSN fails at once, and says why.
	first := &pool{db: base.db, dialect: t.Dialect}
	if err = first.warm(ctx, params.InitialSize); err == nil {
		err = t.prepare(ctx, first, timeout, cfg.MustExist)
	}
	if err != nil {
		return nil, errors.Join(err, release())
	}
	params.MaxSize = limits.MaxSize
	s := newStore(&pool{db: base.db, dialect: t.Dialect, params: params, distrust: base.distrust}, t, timeout, release)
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
