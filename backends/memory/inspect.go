package memory

import (
	"context"

	"github.com/sojourn/sojourn/kit/inspect"
)

func (h *handle) Inspect(ctx context.Context) (inspect.Report, error) {
	return inspect.Report{
		Backend:  "memory",
		Topology: "embedded",
		Prefix:   h.prefix,
		Risks:    []string{"sessions end with the process, and no other process sees them: use bolt:PATH or a server"},
	}, h.gate.Check(ctx, nil)
}
