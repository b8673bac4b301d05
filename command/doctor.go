package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [DSN]",
		Short: "Describe a store, and flag what loses sessions",
		Long: `Show how the DSN was read, the topology, what TLS verified and the latency, and
flag what loses sessions, as far as the server will tell: an eviction policy,
no persistence, a wrong clock. It writes nothing. Any risk gives exit code 4.`,
		Example: `  sojourn doctor
  sojourn doctor redis+cluster://n1.example:7000 --json | jq .risks`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := a.target(args)
			if err != nil {
				return err
			}
			return a.doctor(cmd.Context(), t)
		},
	}
	a.cookieFlag(cmd)
	return cmd
}

type diagnosis struct {
	inspect.Report
	TTL     *time.Duration `json:"ttl_ns,omitempty"`
	Connect time.Duration  `json:"connect_ns,omitempty"`
	Latency *latency       `json:"latency,omitempty"`
	Error   string         `json:"error,omitempty"`
}

// latency is that of single reads, one after another.
type latency struct {
	Reads  int           `json:"reads"`
	Min    time.Duration `json:"min_ns"`
	Median time.Duration `json:"median_ns"`
	Max    time.Duration `json:"max_ns"`
}

func (a *app) doctor(ctx context.Context, t target) error {
	d, err := diagnose(ctx, t)
	if exitCode(err) == exitUsage {
		return err
	}
	// What was learnt before a failure is printed too: it often explains it.
	d.DSN, d.Prefix = cmp.Or(d.DSN, t.dsn.String()), t.prefix
	if t.dsn.HasTTL {
		d.TTL = &t.dsn.TTL
	}
	d.Nodes = append([]inspect.Node{}, d.Nodes...) // JSON has [] for none.
	d.Risks = append(skewRisks(d.Nodes), d.Risks...)
	d.Unknown = append([]string{}, d.Unknown...)
	if err != nil {
		d.Error = err.Error()
	} else if len(d.Risks) > 0 {
		err = failf(exitProblems, "found %s", count(len(d.Risks), "risk"))
	}
	if a.json {
		return cmp.Or(a.object(d), err)
	}
	a.printDiagnosis(d)
	return err
}

func diagnose(ctx context.Context, t target) (d diagnosis, err error) {
	start := time.Now()
	s, err := t.open(ctx)
	if err != nil {
		return d, err
	}
	defer s.Close()
	d.Connect = time.Since(start)
	if d.Report, err = inspect.Of(ctx, s); err == nil {
		d.Latency, err = measure(ctx, s)
	}
	return d, err
}

// measure reads random keys, which spread over the shards, for a second at most.
func measure(ctx context.Context, s store.Store) (*latency, error) {
	var took []time.Duration
	for end := time.Now().Add(time.Second); len(took) < 3 || len(took) < 100 && time.Now().Before(end); {
		key, start := "~doctor:"+rand.Text(), time.Now()
		if _, err := s.Get(ctx, key); err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	return &latency{len(took), took[0], took[len(took)/2], took[len(took)-1]}, nil
}

// maxSkew allows for memcached, whose clock ticks in whole seconds.
const maxSkew = 2 * time.Second

func skewRisks(nodes []inspect.Node) []string {
	risks := []string{}
	for _, n := range nodes {
		if n.Skew != nil && n.Skew.Abs() > maxSkew {
			risks = append(risks, fmt.Sprintf("the clock of %s is %s this machine's, and sessions end early or late where clocks differ: synchronise them with NTP",
				n.Addr, describeSkew(*n.Skew)))
		}
	}
	return risks
}

func describeSkew(skew time.Duration) string {
	if skew < 0 {
		return brief(skew.Abs()) + " behind"
	}
	return brief(skew) + " ahead of"
}

func (a *app) printDiagnosis(d diagnosis) {
	rows := [][]string{{"DSN", d.DSN}, {"Prefix", field(d.Prefix)}, {"Backend", d.Backend}, {"Topology", d.Topology}, {"TLS", d.TLS}}
	switch {
	case d.TTL == nil:
	case *d.TTL == 0:
		rows = append(rows, []string{"Idle timeout", "none"})
	default:
		rows = append(rows, []string{"Idle timeout", d.TTL.String()})
	}
	if l := d.Latency; l != nil {
		rows = append(rows, []string{"Connect", brief(d.Connect)},
			[]string{"Latency", fmt.Sprintf("%s median of %d reads (%s to %s)", brief(l.Median), l.Reads, brief(l.Min), brief(l.Max))})
	}
	a.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
	if len(d.Nodes) > 0 {
		rows = [][]string{{"NODE", "ROLE", "VERSION", "CLOCK SKEW"}}
		for _, n := range d.Nodes {
			skew := "-"
			if n.Skew != nil {
				skew = brief(*n.Skew)
			}
			rows = append(rows, []string{field(n.Addr), field(n.Role), field(n.Version), skew})
		}
		a.line("")
		a.table(rows)
	}
	a.printList("Risks:", d.Risks)
	a.printList("The server would not tell:", d.Unknown)
	if d.Error == "" && len(d.Risks) == 0 {
		a.line("")
		if d.Backend == "" {
			a.line("This backend does not report on its servers, so no risks were looked for.")
		} else {
			a.line("No risks found.")
		}
	}
}

func (a *app) printList(title string, items []string) {
	if len(items) > 0 {
		a.line("")
		a.line("%s", title)
	}
	for _, item := range items {
		a.line("- %s", item)
	}
}
