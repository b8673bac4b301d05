package engine

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/inspect"
)

// Inspect implements inspect.Inspector.
func (s *Store) Inspect(ctx context.Context) (inspect.Report, error) {
	t := s.table
	r := inspect.Report{Backend: "sqlstore (" + t.name + ", table " + t.label + ")", Topology: "standalone", Prefix: string(t.namespace)}
	node := inspect.Node{Role: "primary"}
	err := s.unbatched(ctx, func(ctx context.Context) error {
		return s.pool.do(ctx, func(c *call) error {
			sent := clock.Now()
			return c.query(t.about, nil, func(values []driver.Value) error {
				ms, err := integer(values[1])
				node.Version = text(values[0])
				node.Skew = new(time.UnixMilli(ms).Sub(sent.Add(clock.Now().Sub(sent) / 2)).Round(time.Millisecond))
				return err
			})
		})
	})
	refused := func(err error) bool { return t.classify(err) != lost && s.gate.Check(ctx, nil) == nil }
	if err != nil {
		if !refused(err) {
			return r, err
		}
		r.Unknown = append(r.Unknown, "version and clock")
	}
	if s.link != nil {
		node.Addr, r.TLS = s.link().Addr, s.link().TLS
	} else if !t.embedded {
		r.Unknown = append(r.Unknown, "address and TLS of the caller's own connections")
	}
	if t.embedded {
		r.Topology, node.Role, node.Skew = "embedded", "file", nil
	}
	r.Nodes = []inspect.Node{node}

	for _, risk := range t.risks {
		var present bool
		err := s.unbatched(ctx, func(ctx context.Context) (err error) {
			present, err = t.ask(ctx, s.pool, risk)
			return err
		})
		switch {
		case err != nil && !refused(err):
			return r, err
		case err != nil:
			r.Unknown = append(r.Unknown, risk.subject)
		case present:
			r.Risks = append(r.Risks, risk.problem)
		}
	}
	return r, nil
}

// missingIndexes is the risk of a table that was made by hand, given a query for
// how many indexes it has.
func missingIndexes(count string) check {
	return check{"indexes", "SELECT CASE WHEN (" + count + ") < 3 THEN 1 ELSE 0 END",
		"the table lacks an index, so the cleaner reads all of it and may time out: make those that `sojourn schema` prints"}
}
