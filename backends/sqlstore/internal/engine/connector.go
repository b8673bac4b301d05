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
	connpool "github.com/sojourn/sojourn/internal/pool"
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
	// Identity holds every setting of Dial but the credentials and our TLS options. Persistent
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
	dialer      *connpool.Dialer[driver.Conn]
	lastHost    atomic.Int32
	newest      atomic.Pointer[Link]
	suspect     atomic.Pointer[time.Time] // connections that have been idle since then are not used
}

func newDatabase(server Server, credentials store.Credentials, timeout time.Duration, limits connpool.Limits) *database {
	d := &database{server: server, credentials: credentials, timeout: timeout}
	d.dialer = connpool.NewDialer(limits, d.dial, func(c driver.Conn) { _ = c.Close() })
	d.db = sql.OpenDB(connector{d})
	d.db.SetMaxOpenConns(limits.MaxSize)
	d.db.SetMaxIdleConns(limits.MaxIdle)
	if !server.Dialect.embedded {
		d.db.SetConnMaxIdleTime(limits.MaxIdleTime)
	}
	return d
}

// distrust drops the connections that have been idle throughout a call that got no answer.
// A balancer that has silently forgotten one has forgotten them all.
func (d *database) distrust(since time.Time) { d.suspect.Store(&since) }

func (d *database) Close() error {
	d.dialer.Close()
	return d.db.Close()
}

// connector keeps the pool from finding the Close method above.
type connector struct{ d *database }

// Driver is never called: database/sql needs it only for DB.Driver.
func (connector) Driver() driver.Driver { return nil }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	e, err := c.d.dialer.Dial(ctx)
	if err != nil {
		return nil, err
	}
	conn := &connection{Conn: e.Conn, entry: e, database: c.d}
	if c.d.server.Prepare {
		conn.prepared = map[string]driver.Stmt{}
	}
	if e.Reused && conn.ResetSession(ctx) != nil {
		_ = conn.Close()
		return nil, driver.ErrBadConn // database/sql asks again.
	}
	return conn, nil
}

// dial connects to the first host that takes writes.
func (d *database) dial(ctx context.Context) (driver.Conn, error) {
	user, password, err := d.server.login(ctx, d.credentials)
	if err != nil {
		return nil, err
	}
	type attempt struct {
		Link
		host int
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var errs []error
	done, won := make(chan attempt), make(chan struct{})
	defer close(won)
	// The host that won last goes first, so that of two writable ones a pool keeps to one.
	hosts, first := len(d.server.Dial), int(d.lastHost.Load())
	for started := 0; len(errs) < hosts; {
		var next <-chan time.Time
		if started < hosts {
			host := (first + started) % hosts
			started, next = started+1, time.After(headStart)
			go func() {
				link, err := d.connect(ctx, d.server.Dial[host], user, password)
				select {
				case done <- attempt{link, host, err}:
				case <-won:
					if err == nil {
						_ = link.Close()
					}
				}
			}()
		}
		select {
		case a := <-done:
			if a.err == nil {
				d.newest.Store(&a.Link)
				d.lastHost.Store(int32(a.host))
				return a.Conn, nil
			}
			errs = append(errs, dsn.ExplainTLS(a.err))
		case <-next:
		}
	}
	return nil, errors.Join(errs...)
}

// headStart is how long a host may be silent before the next is tried beside it.
const headStart = 750 * time.Millisecond

func (d *database) connect(ctx context.Context, dial Dial, user, password string) (Link, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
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
	// A socket can notice the deadline before the context does.
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		err = fmt.Errorf("no connection within %v (timeout): %w", d.timeout, err)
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
	entry    *connpool.Entry[driver.Conn]
	database *database
}

// IsValid is asked after each use. It does the work of DB.SetConnMaxLifetime, which would
// close a connection before the next is made, and so fail calls where connecting is slow.
func (c *connection) IsValid() bool {
	c.entry.Used = time.Now()
	return c.database.server.Dialect.embedded || !c.database.dialer.Replaceable(c.entry)
}

// ResetSession lets the driver find, before anything is sent, that the server
// closed the connection while it was idle.
func (c *connection) ResetSession(ctx context.Context) error {
	if since := c.database.suspect.Load(); since != nil && c.entry.Used.Before(*since) {
		return driver.ErrBadConn
	}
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
