package engine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/sojourn/sojourn/store/dsn"
)

// Options describe a store on the caller's pool, as sqlstore.Options does.
type Options struct {
	Dialect   string
	Table     string
	Timeout   time.Duration
	MustExist bool
}

// Borrow returns a store on the caller's pool, which Close leaves open.
func Borrow(ctx context.Context, db *sql.DB, prefix string, o Options) (*Store, error) {
	if db == nil {
		return nil, errors.New("the database is nil")
	}
	if o.Timeout < 0 {
		return nil, errors.New("the timeout is negative")
	}
	if err := dsn.CheckPrefix(prefix); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*dsn.DefaultTimeout+o.Timeout)
	defer cancel()
	d, err := Named(o.Dialect)
	if o.Dialect == "" {
		d, err = detect(ctx, db)
	}
	if err != nil {
		return nil, err
	}
	if d == Oracle && d.blob == nil {
		return nil, errors.New(`values over 32 KiB need go-ora's own type: add import _ "github.com/sojourn/sojourn/backends/sqlstore/oracle"`)
	}
	t, err := newTable(d, o.Table, prefix)
	if err != nil {
		return nil, err
	}
	p := &pool{db: db, dialect: d, params: new(dsn.DSN).Pool()}
	if err := p.do(ctx, (*call).checkWritable); err != nil {
		return nil, err
	}
	if d == MySQL {
		if err := t.refuse(ctx, p, unfitSessions...); err != nil {
			return nil, err
		}
	}
	if d == SQLite && db.Stats().MaxOpenConnections != 1 {
		if err := t.refuse(ctx, p, inMemory); err != nil {
			return nil, err
		}
	}
	timeout := cmp.Or(o.Timeout, d.defaultTimeout())
	if err := t.prepare(ctx, p, timeout, o.MustExist); err != nil {
		return nil, err
	}
	return newStore(p, t, timeout, func() error { return nil }), nil
}

// refuse returns the first problem that is present, as an error.
func (t *table) refuse(ctx context.Context, p *pool, questions ...check) error {
	for _, question := range questions {
		if present, err := t.ask(ctx, p, question); present {
			return errors.New(question.problem)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// detect asks the server what it is. The driver would not tell: it may be
// wrapped, and H2 shares PostgreSQL's.
func detect(ctx context.Context, db *sql.DB) (*Dialect, error) {
	if err := db.PingContext(ctx); err != nil {
		return nil, err
	}
	var version string
	ask := func(query string) bool { return db.QueryRowContext(ctx, query).Scan(&version) == nil }
	switch {
	case ask("SELECT version()") && strings.HasPrefix(version, "PostgreSQL"):
		if strings.Contains(version, "H2") {
			return H2, nil
		}
		return Postgres, nil
	case ask("SELECT @@version_comment"):
		return MySQL, nil
	case ask("SELECT sqlite_version()"):
		return SQLite, nil
	case ask("SELECT SYS_CONTEXT('USERENV', 'DB_NAME') FROM dual"):
		return Oracle, nil
	}
	return nil, cmp.Or(ctx.Err(), errors.New("the database is not PostgreSQL, MySQL, MariaDB, SQLite, H2 or Oracle, or does not say so: set Options.Dialect"))
}
