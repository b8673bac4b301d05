package bolt

import (
	"context"

	"github.com/sojourn/sojourn/kit/inspect"
)

// Inspect implements inspect.Inspector.
func (n *namespace) Inspect(ctx context.Context) (inspect.Report, error) {
	f := n.file
	r := inspect.Report{
		Backend:  "bolt (bbolt)",
		Topology: "embedded",
		Prefix:   string(n.space[1:]),
		Nodes:    []inspect.Node{{Addr: f.path, Role: "file", Version: "format " + string(format)}},
	}
	if err := n.gate.Check(ctx, nil); err != nil {
		return r, err
	}
	if f.db.NoSync {
		r.Risks = append(r.Risks, "NoSync is set, so a power cut can lose writes or damage the file: unset it")
	}
	return r, n.read((*txn).checkFormat)
}
