package engine

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sojourn/sojourn/store/dsn"
)

// Dialect is what differs between databases. Its SQL is written with ? for a
// parameter, and with the names in braces that [table.expand] lists.
type Dialect struct {
	name      string
	quote     string // around an identifier
	upperCase bool   // names are folded to upper case before they are quoted
	marker    string // before a parameter's number; empty for a plain ?

	ddl []string
	// columns lists the table as rows of name, type, and 1 if in the primary
	// key. types is what it says of the table that ddl makes.
	columns string
	types   columnTypes
	// unfit are the checks that refuse a table of the right columns.
	unfit []check
	// readOnly gives 1 on a replica. It is empty where there are none.
	readOnly string
	// synchronous gives 1 if a commit may wait for replicas, and be visible meanwhile.
	synchronous string

	begin      string // empty: the driver begins transactions
	onConflict string // makes an INSERT pass over a duplicate
	limit      string // format of a row limit; LIMIT by default
	length     string // the function that counts bytes; OCTET_LENGTH by default
	// forceIndex is for a database that reads a whole namespace for each page
	// unless the query names the index and sorts by no constant column.
	forceIndex bool
	// uncached starts each query's condition, to keep the database from using a result again.
	uncached string
	embedded bool // in this process, with one writer at a time

	// selectMany and applyMany are a database's own ways to serve a batch.
	// applyMany gets writes of one kind, sorted by key, and commits all or none.
	selectMany func(t *table, keys []string) (string, []driver.NamedValue)
	applyMany  func(c *call, t *table, writes []*write) error
	// blob binds a value, where a []byte will not do.
	blob     func([]byte) driver.Value
	classify func(error) fault

	about string // one row: the server's version, and its time in Unix milliseconds
	risks []check
}

type columnTypes struct{ id, namespace, format, integer, data string }

// A check is a query that gives 1 if the problem is present.
type check struct{ subject, query, problem string }

// A fault says what an error means for the statement and its connection.
type fault int

const (
	lost      fault = iota // no answer: the outcome is unknown, and the connection is of no more use
	failed                 // an answer that proves nothing of the outcome
	rejected               // rolled back, perhaps for one row's sake
	duplicate              // rolled back: the key is taken
	contended              // rolled back, and may well succeed next time
	demoted                // rolled back: the server no longer takes writes
)

// Named returns the dialect that goes by a name or a DSN's scheme.
func Named(name string) (*Dialect, error) {
	switch strings.ToLower(name) {
	case "postgres", "postgresql":
		return Postgres, nil
	case "mysql", "mariadb":
		return MySQL, nil
	case "sqlite", "sqlite3":
		return SQLite, nil
	case "h2":
		return H2, nil
	case "oracle":
		return Oracle, nil
	}
	return nil, fmt.Errorf("unknown dialect %.40q: use postgres, mysql, mariadb, sqlite, h2 or oracle", name)
}

// defaultTimeout bounds a call where nothing else is said. A busy disk can take
// seconds over an fsync, and other processes may be queueing for the file.
func (d *Dialect) defaultTimeout() time.Duration {
	if d.embedded {
		return 10 * time.Second
	}
	return dsn.DefaultReadTimeout
}

// sqlState returns the SQLSTATE of an error from pgx or lib/pq, or "".
func sqlState(err error) string {
	var e interface{ SQLState() string }
	if errors.As(err, &e) {
		return e.SQLState()
	}
	return ""
}

// classifyState reads the SQLSTATEs that the databases agree on.
func classifyState(state string) fault {
	if len(state) != 5 {
		return lost
	}
	switch state[:2] {
	case "08":
		return lost
	case "22", "23", "45", "54", "P0": // bad data, a constraint, a limit, a trigger's error
		return rejected
	}
	switch state {
	case "40001":
		return contended
	case "25006":
		return demoted
	}
	return failed
}
