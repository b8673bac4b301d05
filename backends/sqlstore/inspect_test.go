package sqlstore_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func report(t *testing.T, s store.Store) inspect.Report {
	t.Helper()
	r, err := inspect.Of(t.Context(), s)
	must(t, err)
	return r
}

func testInspect(t *testing.T, d *database) {
	s, table := d.open(t)
	r := report(t, s)
	node := r.Nodes[0]
	if node.Addr == "" || node.Version == "" || r.Prefix != store.DefaultPrefix || len(r.Unknown) > 0 || len(r.Risks) > 0 != d.is("h2") {
		t.Errorf("report: %+v", r)
	}
	if !d.is("sqlite") && node.Skew.Abs() > 20*time.Second {
		t.Errorf("the skew is %v on one machine", node.Skew)
	}

	var want []string
	switch d.name {
	case "postgres":
		d.exec(t, "ALTER TABLE %s SET UNLOGGED; DROP INDEX %[1]s_due", table)
		s = open(t, with(d.base, patient, "table="+table, "options=-c%20synchronous_commit%3Doff"))
		want = []string{"unlogged", "synchronous_commit is off", "lacks an index"}
	case "mysql", "mariadb":
		d.exec(t, "SET GLOBAL innodb_flush_log_at_trx_commit = 2")
		defer d.exec(t, "SET GLOBAL innodb_flush_log_at_trx_commit = 1")
		want = []string{"innodb_flush_log_at_trx_commit"}
	case "sqlite":
		d.exec(t, "DROP INDEX %s_due", table)
		s = open(t, with(d.base, "table="+table, "synchronous=normal"))
		want = []string{"synchronous", "lacks an index"}
	case "h2":
		says(t, errors.New(r.Risks[0]), "SET WRITE_DELAY 0")
		d.exec(t, "SET WRITE_DELAY 0")
		defer d.exec(t, "SET WRITE_DELAY 500")
		if risks := report(t, s).Risks; len(risks) > 0 {
			t.Errorf("risks: %q", risks)
		}
	}
	risks := strings.Join(report(t, s).Risks, "\n")
	for _, word := range want {
		if !strings.Contains(risks, word) {
			t.Errorf("the risks lack %q:\n%s", word, risks)
		}
	}
}
