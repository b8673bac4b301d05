package command

import (
	"database/sql"
	"path/filepath"
	"testing"
)

func TestSchema(t *testing.T) {
	for _, dialect := range dialects {
		cli(t, exitOK, "schema", dialect).has("CREATE TABLE")
	}
	cli(t, exitOK, "schema", "jdbc:postgresql://app:s3cret@db.example/app?table=auth.web", "--json").has(`"dialect":"postgres"`, "auth", "web").lacks("s3cret")
	cli(t, exitUsage, "schema", "mysql", "--table", "a;b")
}

func TestTheSchemaMakesAWorkingTable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.db")
	dsn := "sqlite:" + filepath.ToSlash(path) + "?table=web"
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	_, err = db.Exec(cli(t, exitOK, "schema", dsn).out)
	must(t, err)
	cli(t, exitOK, "stats", dsn).has("Sessions 0")
}
