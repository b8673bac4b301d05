package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn/backends/sqlstore"
)

var (
	dialects     = []string{"postgres", "mysql", "mariadb", "sqlite", "h2", "oracle"}
	dialectAlias = map[string]string{"postgresql": "postgres", "sqlite3": "sqlite"}
)

func (a *app) schemaCommand() *cobra.Command {
	var table string
	cmd := &cobra.Command{
		Use:   "schema [DIALECT | DSN]",
		Short: "Print the SQL that makes the table",
		Long: `Print the SQL that makes the table and its indexes, for a migration or for an
account that may not create them. It connects to nothing.

The dialects are ` + strings.Join(dialects, ", ") + `.`,
		Example: `  sojourn schema postgres --table auth.sessions | psql app
  sojourn schema   # for the database and table of SESSION_DSN`,
		Args:      atMost(1),
		ValidArgs: dialects,
		RunE:      func(_ *cobra.Command, args []string) error { return a.schema(args, table) },
	}
	cmd.Flags().StringVar(&table, "table", "", "the table's `NAME` or SCHEMA.NAME; the DSN's, or session_store, by default")
	return cmd
}

func (a *app) schema(args []string, table string) error {
	var dialect string
	if len(args) == 1 && !strings.Contains(args[0], ":") {
		dialect = strings.ToLower(args[0])
	} else {
		t, err := a.target(args)
		if err != nil {
			return err
		}
		dialect, table = t.dsn.Scheme, cmp.Or(table, t.dsn.Text("table"))
	}
	if dialect = cmp.Or(dialectAlias[dialect], dialect); !slices.Contains(dialects, dialect) {
		return failf(exitUsage, "only SQL stores have a schema: give the DSN of one, or one of %s", strings.Join(dialects, ", "))
	}
	if strings.ContainsAny(table, ":@=") { // The error below would quote it.
		return failf(exitUsage, "the table must be NAME or SCHEMA.NAME")
	}
	ddl, err := sqlstore.Schema(dialect, table)
	if err != nil {
		return exitError{err, exitUsage}
	}
	if a.json {
		return a.object(map[string]string{"dialect": dialect, "ddl": ddl})
	}
	for line := range strings.Lines(strings.ReplaceAll(ddl, "\t", "  ")) {
		a.line("%s", strings.TrimSuffix(line, "\n"))
	}
	return nil
}
