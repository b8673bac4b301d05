package engine

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"strconv"
)

// Postgres is the dialect of PostgreSQL.
var Postgres = &Dialect{
	name: "postgres", quote: `"`, marker: "$",
	// The free space lets a row's next version stay on its page, and a write
	// that moves neither time then touches no index. A session stays in its row
	// while it fits a page, and is never compressed, which would double a write's cost.
	ddl: []string{`CREATE TABLE {table} (
  id         bytea    PRIMARY KEY,
  namespace  bytea    NOT NULL,
  format     smallint NOT NULL,
  version    bigint   NOT NULL,
  expires_at bigint,
  due_at     bigint,
  data       bytea    NOT NULL
) WITH (fillfactor = 70, toast_tuple_target = 8160)`,
		`ALTER TABLE {table} ALTER COLUMN data SET STORAGE EXTERNAL`,
		`CREATE INDEX "{name}_expires" ON {table} (namespace, expires_at, id) WHERE expires_at IS NOT NULL`,
		`CREATE INDEX "{name}_due" ON {table} (namespace, due_at, id) WHERE due_at IS NOT NULL`,
	},
	columns: `SELECT attname::text, format_type(atttypid, atttypmod),
		(SELECT count(*) FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))
		FROM pg_attribute WHERE attrelid = to_regclass('{table}') AND attnum > 0 AND NOT attisdropped`,
	types:       columnTypes{id: "bytea", namespace: "bytea", format: "smallint", integer: "bigint", data: "bytea"},
	readOnly:    "SELECT current_setting('transaction_read_only')::bool::int",
	synchronous: "SELECT (current_setting('synchronous_standby_names') <> '')::int",

	begin: "BEGIN", onConflict: " ON CONFLICT (id) DO NOTHING",
	// A limit that the planner cannot see makes it walk the index. With stale
	// statistics it would sort all the remaining rows for each page.
	limit:      " LIMIT (SELECT %d)",
	selectMany: selectPostgres, applyMany: applyPostgres, classify: classifyPostgres,

	about: "SELECT 'PostgreSQL ' || current_setting('server_version'), (extract(epoch FROM clock_timestamp()) * 1000)::bigint",
	risks: []check{
		{"fsync", "SELECT (current_setting('fsync') = 'off')::int",
			"fsync is off, so a power cut can lose writes or damage the database: turn it on"},
		{"synchronous_commit", "SELECT (current_setting('synchronous_commit') = 'off')::int",
			"synchronous_commit is off, so a crash can undo recent writes and logouts: turn it on for this account"},
		{"whether the table is logged", "SELECT count(*) FROM pg_class WHERE oid = to_regclass('{table}') AND relpersistence <> 'p'",
			"the table is unlogged, so a crash or a failover empties it: ALTER TABLE ... SET LOGGED"},
		{"replication", `SELECT count(*) FROM pg_stat_replication
			WHERE current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') IN ('off', 'local')`,
			"replication is asynchronous, so a failover can undo recent writes and logouts: set synchronous_standby_names, with synchronous_commit on"},
		missingIndexes("SELECT count(*) FROM pg_index WHERE indrelid = to_regclass('{table}')"),
	},
}

func classifyPostgres(err error) fault {
	switch state := sqlState(err); state {
	case "40P01", "55P03": // a deadlock; lock_timeout
		return contended
	case "57P01", "57P02", "57P03", "57P05": // the server is ending the connection, or starting up
		return lost
	default:
		return classifyState(state)
	}
}

// The statements for batches take arrays as text, which every driver passes on,
// and all values in one string of bytes.
//
// The test of sign(n) is always true. It makes the planner expect one row,
// whatever the arrays hold, so that it plans once and looks rows up by key: a
// plan that reads a small table whole would be kept while the table grows.
//
// Rows are locked first, since the order in which an UPDATE meets them is the
// planner's choice.
const (
	pgSelect = `SELECT ` + header + `, data FROM unnest(?::bytea[]) WITH ORDINALITY w (key, n)
		JOIN {table} ON id = key WHERE sign(n) = 1`

	pgCreate = `INSERT INTO {table} ` + allColumns + `
		SELECT key, ?::bytea, {format}, new, nullif(expires, 0), nullif(due, 0), substr(?::bytea, start, size)
		FROM unnest(?::bytea[], ?::bigint[], ?::bigint[], ?::bigint[], ?::int[], ?::int[]) w (key, new, expires, due, start, size)
		ON CONFLICT (id) DO NOTHING RETURNING id`

	pgReplace = `UPDATE {table} SET version = new, expires_at = nullif(expires, 0), due_at = nullif(due, 0), data = substr(?::bytea, start, size)
		FROM (SELECT w.* FROM unnest(?::bytea[], ?::bigint[], ?::bigint[], ?::bigint[], ?::int[], ?::int[], ?::bigint[], ?::bigint[])
				WITH ORDINALITY w (key, new, expires, due, start, size, old, at, n)
			JOIN {table} t ON id = key
			WHERE sign(n) = 1 AND format = {format} AND version = old AND (expires_at IS NULL OR expires_at > at)
			ORDER BY n FOR NO KEY UPDATE OF t) locked
		WHERE id = key RETURNING n`

	pgDelete = `DELETE FROM {table}
		USING (SELECT key, n FROM unnest(?::bytea[], ?::bigint[], ?::bigint[]) WITH ORDINALITY w (key, old, at, n)
			JOIN {table} t ON id = key
			WHERE sign(n) = 1 AND format <= {format} AND old IN (0, version) AND (expires_at IS NULL OR expires_at > at)
			ORDER BY n FOR UPDATE OF t) locked
		WHERE id = key RETURNING n`
)

func selectPostgres(t *table, keys []string) (string, []driver.NamedValue) {
	return t.expand(pgSelect), bind(pgIDs(t, keys, func(key string) string { return key }))
}

func applyPostgres(c *call, t *table, writes []*write) error {
	numbers := func(of func(*write) int64) string {
		return pgArray(writes, 21, func(b []byte, w *write) []byte { return strconv.AppendInt(b, of(w), 10) })
	}
	ids := pgIDs(t, writes, func(w *write) string { return w.key })
	contents := func() []driver.Value {
		size := 0
		for _, w := range writes {
			size += len(w.data)
		}
		data := make([]byte, 0, size)
		starts := numbers(func(w *write) int64 {
			data = append(data, w.data...)
			return int64(len(data) - len(w.data) + 1)
		})
		return []driver.Value{data, ids,
			numbers(func(w *write) int64 { return w.version }),
			numbers(func(w *write) int64 { return w.expires }),
			numbers(func(w *write) int64 { return w.due }),
			starts, numbers(func(w *write) int64 { return int64(len(w.data)) })}
	}
	c.committing = true
	if writes[0].kind == creating {
		// An INSERT can return only the table's own columns.
		next := 0
		return c.query(t.expand(pgCreate), bind(append([]driver.Value{t.namespace}, contents()...)...), func(values []driver.Value) error {
			id, _ := values[0].([]byte)
			for range writes {
				w := writes[next%len(writes)]
				if next++; string(id) == t.idPrefix+w.key {
					w.done = true
					return nil
				}
			}
			return fmt.Errorf("the driver gave an id, as a %T, that was not sent", values[0])
		})
	}
	query, args := pgDelete, []driver.Value{ids}
	if writes[0].kind == replacing {
		query, args = pgReplace, contents()
	}
	args = append(args, numbers(func(w *write) int64 { return w.expect }), numbers(func(w *write) int64 { return w.aliveAt }))
	return c.query(t.expand(query), bind(args...), func(values []driver.Value) error {
		n, err := integer(values[0])
		if err == nil {
			writes[n-1].done = true
		}
		return err
	})
}

func pgIDs[T any](t *table, items []T, key func(T) string) string {
	start := `\\x` + hex.EncodeToString([]byte(t.idPrefix))
	return pgArray(items, len(start)+2*len(key(items[0]))+1, func(b []byte, item T) []byte {
		return hex.AppendEncode(append(b, start...), []byte(key(item)))
	})
}

// pgArray returns the literal of an array whose elements are about size long.
func pgArray[T any](items []T, size int, appendItem func([]byte, T) []byte) string {
	b := append(make([]byte, 0, 1+size*len(items)), '{')
	for _, item := range items {
		b = append(appendItem(b, item), ',')
	}
	b[len(b)-1] = '}'
	return string(b)
}
