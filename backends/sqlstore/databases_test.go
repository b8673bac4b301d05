package sqlstore_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/sojourn/sojourn/backends/sqlstore/h2"
	_ "github.com/sojourn/sojourn/backends/sqlstore/mysql"
	_ "github.com/sojourn/sojourn/backends/sqlstore/oracle"
	_ "github.com/sojourn/sojourn/backends/sqlstore/postgres"
	_ "github.com/sojourn/sojourn/backends/sqlstore/sqlite"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// database is a real one, with a pool of the kind that an application has.
type database struct {
	name   string
	server *testserver.SQLServer // nil for SQLite and Oracle
	base   string                // a DSN, in plaintext
	db     *sql.DB
	source string // the driver's own DSN, which opened db
}

var databases = []string{"h2", "mysql", "postgres", "mariadb", "sqlite", "oracle"}

func start(t testing.TB, name string) *database {
	t.Helper()
	d := &database{name: name}
	var driver, source string
	switch name {
	case "postgres":
		d.server = testserver.Postgres(t, testserver.SQLOptions{TLS: true})
		d.base = d.bare() + "?sslmode=disable"
		driver, source = "pgx", d.base
	case "h2":
		d.server = testserver.H2(t)
		d.base = d.bare()
		driver, source = "pgx", "postgres"+strings.TrimPrefix(d.base, "h2")+"?sslmode=disable"
	case "mysql", "mariadb":
		if name == "mysql" {
			d.server = testserver.MySQL(t, testserver.SQLOptions{TLS: true})
		} else {
			d.server = testserver.MariaDB(t, testserver.SQLOptions{})
		}
		d.base = d.bare() + "?ssl-mode=DISABLED"
		driver, source = "mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", d.server.User, d.server.Password, d.server.Addr, d.server.Database)
	case "sqlite":
		path := filepath.Join(t.TempDir(), "s.db")
		d.base = "sqlite:" + path
		driver, source = "sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)"
	case "oracle":
		d.base = testserver.Oracle(t)
		driver, source = "oracle", d.base
	}
	var err error
	d.source = source
	d.db, err = sql.Open(driver, source)
	must(t, err)
	t.Cleanup(func() { _ = d.db.Close() })
	must(t, d.db.Ping())
	return d
}

// bare is the server's DSN with no parameters.
func (d *database) bare() string {
	dsn, _, _ := strings.Cut(d.server.DSN(), "?")
	return dsn
}

func (d *database) is(names ...string) bool {
	return slices.Contains(names, d.name)
}

// patient keeps a busy machine from failing a test.
const patient = "timeout=60&read_timeout=60"

func with(dsn string, params ...string) string {
	separator := "?"
	if strings.Contains(dsn, "?") {
		separator = "&"
	}
	return dsn + separator + strings.Join(params, "&")
}

func randomName() string { return "t" + strings.ToLower(rand.Text()[:12]) }

// newTable returns a name that no table has.
func (d *database) newTable(t testing.TB) string {
	name := randomName()
	if d.is("oracle") { // The others' servers end with the test.
		t.Cleanup(func() { _, _ = d.db.Exec("DROP TABLE " + name) })
	}
	return name
}

// open returns a store on a table of its own.
func (d *database) open(t testing.TB, params ...string) (s store.Store, table string) {
	t.Helper()
	table = d.newTable(t)
	return open(t, with(d.base, append(params, patient, "table="+table)...)), table
}

func open(t testing.TB, dsn string, opts ...store.Option) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), dsn, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// refused checks that a DSN does not open, and that the error has all the words.
func refused(t *testing.T, dsn string, words []string, opts ...store.Option) {
	t.Helper()
	s, err := store.Open(t.Context(), dsn, opts...)
	if err == nil {
		_ = s.Close()
	}
	says(t, err, words...)
	if u, parseErr := url.Parse(dsn); parseErr == nil {
		if password, _ := u.User.Password(); password != "" && strings.Contains(err.Error(), password) {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func says(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func (d *database) exec(t testing.TB, format string, args ...any) {
	t.Helper()
	_, err := d.db.Exec(fmt.Sprintf(format, args...))
	must(t, err)
}

func (d *database) count(t *testing.T, table string) (n int) {
	t.Helper()
	must(t, d.db.QueryRow("SELECT COUNT(*) FROM "+table).Scan(&n))
	return n
}

// literal writes bytes in the database's SQL.
func (d *database) literal(s string) string {
	switch d.name {
	case "postgres":
		return fmt.Sprintf(`'\x%x'`, s)
	case "oracle":
		return fmt.Sprintf("HEXTORAW('%x')", s)
	}
	return fmt.Sprintf("X'%x'", s)
}

func (d *database) id(prefix, key string) string {
	return d.literal(string([]byte{byte(len(prefix))}) + prefix + key)
}

func create(t testing.TB, s store.Store, r store.Record) store.Record {
	t.Helper()
	var err error
	r.Version, err = s.Create(context.Background(), r)
	must(t, err)
	return r
}

func wantValue(t *testing.T, s store.Store, key, want string) {
	t.Helper()
	r, err := s.Get(t.Context(), key)
	must(t, err)
	if string(r.Value) != want {
		t.Fatalf("%s is %.40q, want %.40q", key, r.Value, want)
	}
}

// TestDatabases starts each server once. Its tests run in turn, since some stop
// or reconfigure the server.
func TestDatabases(t *testing.T) {
	const (
		mainstream = "postgres mysql mariadb"
		servers    = mainstream + " h2"
		local      = servers + " sqlite"
	)
	tests := []struct {
		name, on string // on: empty for all
		run      func(*testing.T, *database)
	}{
		{"Conformance", "", testConformance},
		{"OwnPool", "", testOwnPool},
		{"CleanersUnderTraffic", "", testCleanersUnderTraffic},
		{"OneRefusalInABatch", "", testOneRefusalInABatch},
		{"ExpiredRowsGo", "", testExpiredRowsGo},
		{"Paging", "", testPaging},
		{"PagesSeek", mainstream, testPagesSeek},
		{"StartingAtOnce", "", testStartingAtOnce},
		{"MustExist", "", testMustExist},
		{"AnotherShape", "", testAnotherShape},
		{"QuotedNames", local, testQuotedNames},
		{"Golden", local, testGolden},
		{"Inspect", local, testInspect},
		{"LockWait", local, testLockWait},
		{"LimitedAccount", mainstream, testLimitedAccount},
		{"MissingGrant", mainstream, testMissingGrant},
		{"TLSToAnotherMachine", mainstream, testTLSToAnotherMachine},
		{"PgBouncer", "postgres", testPgBouncer},
		{"SQLMode", "mariadb", testSQLMode},
		{"NoStaleResult", "h2", testNoStaleResult},
		{"AutocommitOff", "mysql mariadb", testAutocommitOff},
		{"Credentials", servers, testCredentials},
		{"TLS", "postgres mysql", testTLS},
		{"NoTLS", "mariadb h2", testNoTLS},
		{"ClientCertificate", "postgres mysql", testClientCertificate},
		{"Socket", "mysql mariadb", testSocket},
		{"Unprepared", "postgres", testUnprepared},
		{"PoolSizes", mainstream, testPoolSizes},
		{"Persistent", mainstream, testPersistent},
		{"RetryDelay", "postgres", testRetryDelay},
		{"SeveralHosts", mainstream, testSeveralHosts},
		{"CutConnections", servers, testCutConnections},
		{"DroppedReply", servers, testDroppedReply},
		{"ReadOnly", mainstream, testReadOnly},
		{"FrozenServer", servers, testFrozenServer},
		{"Restart", servers, testRestart},
	}
	for _, name := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t, name)
			for _, test := range tests {
				if test.on == "" || d.is(strings.Fields(test.on)...) {
					t.Run(test.name, func(t *testing.T) { test.run(t, d) })
				}
			}
		})
	}
}
