package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
)

// Schema returns the statements that make a table, each ending in a semicolon.
func Schema(d *Dialect, name string) (string, error) {
	t, err := newTable(d, name, "")
	if err != nil {
		return "", err
	}
	return t.schema(), nil
}

func (t *table) schema() string { return t.expand(strings.Join(t.ddl, ";\n") + ";\n") }

var errReadOnly = errors.New("the server is read-only, as a replica is, and could miss a logout: connect to the primary")

// checkWritable refuses a connection to a replica.
func (c *call) checkWritable() error {
	if c.dialect.readOnly == "" {
		return nil
	}
	readOnly, err := c.holds(c.dialect.readOnly)
	if readOnly {
		return errReadOnly
	}
	return err
}

// prepare sees that the table will do. With mustExist it writes nothing.
func (t *table) prepare(ctx context.Context, p *pool, timeout time.Duration, mustExist bool) error {
	if err := t.ensure(ctx, p, !mustExist); err != nil || mustExist {
		return err
	}
	return t.proveWritable(ctx, p, timeout)
}

// ensure makes the table if it is missing and mayCreate, and checks its shape.
func (t *table) ensure(ctx context.Context, p *pool, mayCreate bool) error {
	have, err := t.describe(ctx, p)
	if err != nil {
		return err
	}
	if len(have) == 0 {
		if !mayCreate {
			return fmt.Errorf("table %s does not exist, or this account cannot see it", t.label)
		}
		createErr := p.do(ctx, t.make)
		// An error is no matter if another process has just made the table.
		if have, err = t.describe(ctx, p); len(have) == 0 {
			return fmt.Errorf("table %s is missing and could not be made: %w\nMake it as follows, and grant SELECT, INSERT, UPDATE and DELETE on it:\n%s",
				t.label, errors.Join(createErr, err), t.schema())
		}
	}
	want := []string{
		"data " + t.types.data, "due_at " + t.types.integer, "expires_at " + t.types.integer, "format " + t.types.format,
		"id " + t.types.id + " primary key", "namespace " + t.types.namespace, "version " + t.types.integer,
	}
	problem := ""
	if !slices.Equal(have, want) {
		problem = fmt.Sprintf("its columns are %q", have)
	}
	for _, check := range t.unfit {
		if unfit, err := t.ask(ctx, p, check); err != nil {
			return err
		} else if unfit && problem == "" {
			problem = check.problem
		}
	}
	if problem != "" {
		return fmt.Errorf("table %s has another shape, and is left as it is: %s. Name a new table, or make this one as follows:\n%s", t.label, problem, t.schema())
	}
	return nil
}

// make creates the table with its indexes, or nothing.
func (t *table) make(c *call) error {
	create := func() error {
		for _, statement := range t.ddl {
			if _, err := c.exec(t.expand(statement), nil); err != nil {
				return err
			}
		}
		return nil
	}
	if len(t.ddl) == 1 {
		return create()
	}
	return c.transact(create)
}

// describe lists the table's columns in order of name, or none if it is missing.
func (t *table) describe(ctx context.Context, p *pool) ([]string, error) {
	keyed := func(column string) bool { return strings.HasSuffix(column, " primary key") }
	for tries := 0; ; tries++ {
		columns, err := t.listColumns(ctx, p)
		// H2's catalogue is not isolated from another process that is making a table:
		// reading it can fail, or show the table before its key.
		halfMade := sqlState(err) == "HY000" || len(columns) > 0 && !slices.ContainsFunc(columns, keyed)
		if t.Dialect != H2 || !halfMade || tries == 40 || clock.Sleep(ctx, 50*time.Millisecond) != nil {
			return columns, err
		}
	}
}

func (t *table) listColumns(ctx context.Context, p *pool) (columns []string, err error) {
	err = p.do(ctx, func(c *call) error {
		columns = nil
		return c.query(t.expand(t.columns), nil, func(values []driver.Value) error {
			column := strings.ToLower(text(values[0]) + " " + text(values[1]))
			inKey, err := integer(values[2])
			if inKey != 0 {
				column += " primary key"
			}
			columns = append(columns, column)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(columns)
	return columns, nil
}

func (t *table) ask(ctx context.Context, p *pool, question check) (yes bool, err error) {
	err = p.do(ctx, func(c *call) (err error) {
		yes, err = c.holds(t.expand(question.query))
		return err
	})
	return yes, err
}
