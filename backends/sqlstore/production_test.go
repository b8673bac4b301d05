package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func testMissingGrant(t *testing.T, d *database) {
	_, table := d.open(t)
	for _, right := range []string{"INSERT", "UPDATE", "DELETE"} {
		dsn := with(d.account(t, table), patient, "table="+table)
		_, login, _ := strings.Cut(dsn, "://")
		user, _, _ := strings.Cut(login, ":")
		d.exec(t, "REVOKE %s ON %s FROM %s", right, table, user)
		refused(t, dsn, []string{"denied", "grant this account"})
		open(t, dsn, store.MustExist())
	}
	if n := d.count(t, table); n != 0 {
		t.Errorf("Open left %d rows", n)
	}
}

// The unspecified address leads to this machine, but a DSN cannot know that.
func testTLSToAnotherMachine(t *testing.T, d *database) {
	far := with(strings.Replace(d.bare(), "127.0.0.1", "0.0.0.0", 1), patient)
	weaker := map[string]string{"postgres": "sslmode=disable"}[d.name]
	if weaker == "" {
		weaker = "ssl-mode=DISABLED"
	}
	refused(t, far, []string{"verified by default", "ca_file", weaker})
	if got := report(t, open(t, with(far, weaker))).TLS; got != inspect.Plaintext {
		t.Errorf("TLS is %q", got)
	}
}

func testPgBouncer(t *testing.T, d *database) {
	dsn, _, _ := strings.Cut(testserver.PgBouncer(t, d.server), "?")
	conformance.Run(t, conformance.DSN(with(dsn, patient, "table="+d.newTable(t))))
}

func testSQLMode(t *testing.T, d *database) {
	d.exec(t, "SET GLOBAL sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL'")
	defer d.exec(t, "SET GLOBAL sql_mode = DEFAULT")
	table := d.newTable(t)
	conformance.Run(t, conformance.DSN(with(d.base, patient, "table="+table)))
	db, err := sql.Open("mysql", d.source)
	must(t, err)
	defer db.Close()
	_, err = newOn(t, db, table)
	says(t, err, "sql_mode=TRADITIONAL")
}

func TestInnoDBReadOnly(t *testing.T) {
	t.Parallel()
	server := testserver.MariaDB(t, testserver.SQLOptions{})
	dsn := with(server.DSN(), patient)
	s := open(t, dsn)
	server.RestartWith("--innodb-read-only")
	refused(t, dsn, []string{"read-only", "primary"})
	_, err := s.Get(t.Context(), "k")
	says(t, err, "read-only")
}

func TestADeleteWaitsForTheStandby(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testserver.T) *testserver.SQLPair{"postgres": testserver.PostgresPair, "mariadb": testserver.MariaDBPair} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := start(t)
			dsn := with(pair.DSN(), patient)
			s := open(t, dsn)
			create(t, s, store.Record{Key: "k"})
			remove := func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				return s.Delete(ctx, "k", 0)
			}
			pair.Link.Blackhole(true)
			testserver.Eventually(t, "the delete shows on the primary", func() bool {
				is(t, remove(), context.DeadlineExceeded)
				_, err := s.Get(t.Context(), "k")
				return errors.Is(err, store.ErrNotFound)
			})
			is(t, remove(), context.DeadlineExceeded)
			open(t, dsn) // A process can start meanwhile.
			pair.Link.Blackhole(false)
			is(t, s.Delete(t.Context(), "k", 0), store.ErrNotFound)
			pair.FailOver()
			_, err := s.Get(t.Context(), "k")
			is(t, err, store.ErrNotFound)
		})
	}
}

// It is not parallel, since it changes the environment.
func TestTheEnvironmentIsReadOnce(t *testing.T) {
	server := testserver.Postgres(t, testserver.SQLOptions{TLS: true})
	proxy := testserver.Proxy(t, server.Addr)
	t.Setenv("PGPASSWORD", server.Password)
	t.Setenv("PGSSLMODE", "verify-full")
	t.Setenv("PGSSLROOTCERT", server.Certs.CAFile)
	s := open(t, with("postgres://"+server.User+"@"+proxy.Addr+"/postgres", patient))
	t.Setenv("PGPASSWORD", "")
	t.Setenv("PGSSLMODE", "disable")
	proxy.CutAll()
	create(t, s, store.Record{Key: "k"})
	if got := report(t, s).TLS; got != inspect.DescribeTLS(true, true) {
		t.Errorf("TLS is %q", got)
	}
}

// H2 keeps a query's last result for the same arguments, and one that it made during a
// commit can outlive that.
func testNoStaleResult(t *testing.T, d *database) {
	writer, table := d.open(t)
	reader := open(t, with(d.base, patient, "table="+table, "max_pool_size=1"))
	r := create(t, writer, store.Record{Key: "k"})
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Second)
	var polling sync.WaitGroup
	defer polling.Wait()
	defer stop()
	polling.Go(func() {
		for ctx.Err() == nil {
			_, _ = reader.Get(t.Context(), "k")
		}
	})
	for n := 0; ctx.Err() == nil; n++ {
		var err error
		r.Version, err = writer.Replace(t.Context(), r)
		must(t, err)
		got, err := reader.Get(t.Context(), "k")
		if must(t, err); got.Version != r.Version {
			t.Fatalf("a read missed write %d, which was over", n)
		}
	}
}
