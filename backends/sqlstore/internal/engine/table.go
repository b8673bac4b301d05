package engine

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	defaultTable = "session_store"

	// format is the layout of the rows that this build writes, and the newest
	// that it reads.
	format = 1

	// maxBatch is the most rows that one statement reads or writes by key.
	maxBatch = 256

	// A listing holds a page of rows at a time, without the values that are
	// longer than inlineSize: 2 MiB at most.
	pageSize   = 256
	inlineSize = 8 << 10

	// header is what every query for rows selects first; see [table.scan].
	header     = "id, format, version, expires_at, due_at"
	allColumns = "(id, namespace, format, version, expires_at, due_at, data)"
	alive      = "(expires_at IS NULL OR expires_at > ?)"
)

// A name leaves room for an index's suffix in PostgreSQL's 63 bytes, and needs
// no escaping in an identifier or a string.
var tableRE = regexp.MustCompile(`^(?:([\w-]{1,63})\.)?([\w-]{1,55})$`)

// table is one namespace of one table, and the SQL that serves it.
type table struct {
	*Dialect
	label     string // as the user wrote it
	names     *strings.Replacer
	namespace []byte
	// idPrefix starts the id of each row. It starts with the namespace's
	// length, so that no namespace's ids lie among another's.
	idPrefix string

	get, create, replace, remove string
	byKey                        string
	byDue, byExpiry              timeIndex

	expanded sync.Map // template to SQL
}

// A timeIndex pages through the rows by a time and then by id. It takes two
// queries, since not every database can seek to a pair of values in one.
type timeIndex struct{ later, tied string }

func newTable(d *Dialect, name, namespace string) (*table, error) {
	t := &table{Dialect: d, label: cmp.Or(name, defaultTable), namespace: []byte(namespace)}
	t.idPrefix = string([]byte{byte(len(namespace))}) + namespace
	parts := tableRE.FindStringSubmatch(t.label)
	if parts == nil {
		return nil, fmt.Errorf("table %.130q is not NAME or SCHEMA.NAME, of ASCII letters, digits, _ and -, with at most 55 in NAME", name)
	}
	schema, name := parts[1], parts[2]
	if d.upperCase {
		schema, name = strings.ToUpper(schema), strings.ToUpper(name)
	}
	qualifier, schemaText := "", "NULL"
	if schema != "" {
		qualifier, schemaText = d.quote+schema+d.quote+".", "'"+schema+"'"
	}
	t.names = strings.NewReplacer(
		"{table}", qualifier+d.quote+name+d.quote,
		"{qualifier}", qualifier,
		"{name}", name,
		"{schema}", schemaText,
		"{format}", strconv.Itoa(format),
	)

	t.get = t.expand("SELECT " + header + ", data FROM {table} WHERE id = ?")
	t.create = t.expand("INSERT INTO {table} " + allColumns + " VALUES (?, ?, {format}, ?, ?, ?, ?)" + d.onConflict)
	t.replace = t.expand("UPDATE {table} SET version = ?, expires_at = ?, due_at = ?, data = ? WHERE id = ? AND format = {format} AND version = ? AND " + alive)
	t.remove = t.expand("DELETE FROM {table} WHERE id = ? AND format <= {format} AND version >= ? AND version <= ? AND " + alive)

	limit := fmt.Sprintf(cmp.Or(d.limit, " LIMIT %d"), pageSize)
	small := fmt.Sprintf("%s, CASE WHEN %s(data) <= %d THEN data END, %[2]s(data)", header, cmp.Or(d.length, "OCTET_LENGTH"), inlineSize)
	byTime := func(columns, index string) timeIndex {
		at := index + "_at"
		hint, later, tied := "", "namespace, "+at+", id", "namespace, "+at+", id"
		if d.forceIndex {
			hint, later, tied = " FORCE INDEX ("+index+")", at+", id", "id"
		}
		start := "SELECT " + columns + " FROM {table}" + hint + " WHERE namespace = ? AND " + at
		return timeIndex{
			later: t.expand(start + " > ? AND " + at + " <= ? ORDER BY " + later + limit),
			tied:  t.expand(start + " = ? AND id > ? ORDER BY " + tied + limit),
		}
	}
	t.byKey = t.expand("SELECT " + small + " FROM {table} WHERE id >= ? AND id < ? ORDER BY id" + limit)
	t.byDue = byTime(small, "due")
	t.byExpiry = byTime(header, "expires")
	return t, nil
}

// expand numbers the parameters of a template, and fills in {table}, quoted and
// qualified; {qualifier}, the quoted schema and a dot, if any; {name}, bare;
// {schema}, as a string or NULL; and {format}.
func (t *table) expand(template string) string {
	if query, ok := t.expanded.Load(template); ok {
		return query.(string)
	}
	query := t.names.Replace(template)
	if strings.HasPrefix(query, "SELECT ") {
		query = strings.Replace(query, " WHERE ", " WHERE "+t.uncached, 1)
	}
	if t.marker != "" {
		var b strings.Builder
		for i, part := range strings.Split(query, "?") {
			if i > 0 {
				b.WriteString(t.marker + strconv.Itoa(i))
			}
			b.WriteString(part)
		}
		query = b.String()
	}
	t.expanded.Store(template, query)
	return query
}

func (t *table) id(key string) []byte {
	return append(append(make([]byte, 0, len(t.idPrefix)+len(key)), t.idPrefix...), key...)
}

// selectIn reads many rows in standard SQL. The list is padded to a power of
// two, so that few statements need preparing.
func selectIn(t *table, keys []string) (string, []driver.NamedValue) {
	args := make([]driver.NamedValue, 1<<bits.Len(uint(len(keys)-1)))
	var id driver.Value
	for i := range args {
		if i < len(keys) {
			id = t.id(keys[i])
		}
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: id}
	}
	return t.expand("SELECT " + header + ", data FROM {table} WHERE id IN (?" + strings.Repeat(",?", len(args)-1) + ")"), args
}
