package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// Server is what a driver's package makes of a DSN.
type Server struct {
	Dialect *Dialect
	// User and Password are the DSN's; see [Login].
	User, Password string
	// Dial has a way to connect to each host, in the order to try them.
	Dial []Dial
	// Identity holds every setting of Dial but the credentials. Persistent
	// stores share a pool only if theirs are equal.
	Identity string
	// Prepare keeps statements prepared, for a driver that does not itself.
	Prepare bool
	// Single says that the data lives in one connection, and goes with it.
	Single bool
}

// Dial makes a connection.
type Dial func(ctx context.Context, user, password string) (Link, error)

// Link is a new connection.
type Link struct {
	driver.Conn
	Addr string
	TLS  string // as in inspect.Report
}

// database is a pool that a DSN opened, and its own connector.
type database struct {
	db          *sql.DB
	server      Server
	credentials store.Credentials
	timeout     time.Duration
	newest      atomic.Pointer[Link]
}

func (d *database) Close() error { return d.db.Close() }

// connector keeps the pool from finding the Close method above.
type connector struct{ d *database }

// Driver is never called: database/sql needs it only for DB.Driver.
func (connector) Driver() driver.Driver { return nil }

// Connect connects to the first host that takes writes.
func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	d := c.d
	user, password, err := d.server.login(ctx, d.credentials)
	if err != nil {
		return nil, err
	}
	var errs []error
	for i, dial := range d.server.Dial {
		// A host that is silent leaves time for the rest.
		limit := d.timeout
		if deadline, ok := ctx.Deadline(); ok {
			limit = min(limit, time.Until(deadline)/time.Duration(len(d.server.Dial)-i))
		}
		link, err := d.connect(ctx, limit, dial, user, password)
		if err != nil {
			errs = append(errs, dsn.ExplainTLS(err))
			continue
		}
		d.newest.Store(&link)
		conn := &connection{Conn: link.Conn}
		if d.server.Prepare {
			conn.prepared = map[string]driver.Stmt{}
		}
		return conn, nil
	}
	return nil, errors.Join(errs...)
}

func (d *database) connect(ctx context.Context, limit time.Duration, dial Dial, user, password string) (Link, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var link Link
	// The application's TLS callbacks run in this, at times on a goroutine of database/sql's.
	err := panics.Catch(func() (err error) {
		link, err = dial(ctx, user, password)
		return err
	})
	if err == nil {
		if err = (&call{ctx: ctx, dialect: d.server.Dialect, conn: link.Conn}).checkWritable(); err != nil {
			_ = link.Close()
		}
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no connection within %v (timeout): %w", limit.Round(time.Millisecond), err)
	}
	return link, err
}

func (s Server) login(ctx context.Context, credentials store.Credentials) (user, password string, err error) {
	if credentials == nil {
		return s.User, s.Password, nil
	}
	if user, password, err = credentials(ctx); err != nil {
		return "", "", fmt.Errorf("credentials: %w", err)
	}
	if user == "" {
		user = s.User
	}
	return user, password, nil
}

// connection is a driver's, with the statements that were prepared on it.
type connection struct {
	driver.Conn
	prepared map[string]driver.Stmt
}

// ResetSession lets the driver find, before anything is sent, that the server
// closed the connection while it was idle.
func (c *connection) ResetSession(ctx context.Context) error {
	if r, ok := c.Conn.(driver.SessionResetter); ok {
		return r.ResetSession(ctx)
	}
	return nil
}

// Close reports no error. Nothing is left to commit, and a server that has gone
// away is no failure of the store's Close.
func (c *connection) Close() error {
	for _, stmt := range c.prepared {
		_ = stmt.Close()
	}
	_ = c.Conn.Close()
	return nil
}
