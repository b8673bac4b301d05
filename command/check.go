package command

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/store"
)

func (a *app) checkCommand() *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use:   "check [DSN]",
		Short: "Run the conformance suite against a live server",
		Long: `Run the conformance suite against a live server, to try it before trusting it.

The suite works in throwaway namespaces under the DSN's prefix, touches no
session, and removes its records, also after Ctrl-C. Like an application, it
creates a missing file or table.`,
		Example: `  sojourn check rediss://default:PASSWORD@kv.example:6379
  sojourn check env:STAGING_DSN --verbose`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := a.target(args)
			if err != nil {
				return err
			}
			return a.check(cmd.Context(), t, verbose)
		},
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list the rules that hold too")
	a.cookieFlag(cmd)
	return cmd
}

type verdict struct {
	Rule    string        `json:"rule"`
	Text    string        `json:"text"`
	Passed  bool          `json:"passed"`
	Error   string        `json:"error,omitempty"`
	Elapsed time.Duration `json:"elapsed_ns"`
}

func (a *app) check(ctx context.Context, t target, verbose bool) error {
	// A store that cannot be reached has broken no rule. One that nobody named is
	// not created.
	open := t.create
	if t.implied {
		open = t.open
	}
	s, err := open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()

	// The suite opens several handles, which in memory share data only by a name.
	if d := t.dsn; d.Scheme == "memory" && len(d.Hosts) == 0 && d.Path == "" {
		_, query, _ := strings.Cut(t.text, "?")
		t.text = "memory://check?" + query
	}
	h := conformance.DSN(t.text, store.WithDefaultPrefix(t.prefix))
	start, total := time.Now(), len(conformance.Rules(h))
	passed, failed := 0, 0
	a.progress("Checking", total)
	for r := range conformance.Check(ctx, h) {
		v := verdict{Rule: r.Name, Text: r.Text, Passed: r.Err == nil, Elapsed: r.Elapsed}
		if v.Passed {
			passed++
		} else {
			failed, v.Error = failed+1, r.Err.Error()
		}
		if err := a.printVerdict(v, verbose); err != nil {
			return err
		}
		a.step()
	}
	a.endProgress()
	if !a.json {
		a.line("%d of %d rules hold on %s (%s).", passed, total, t.dsn, brief(time.Since(start)))
	}
	if ctx.Err() == nil && failed > 0 {
		return failf(exitProblems, "the store broke %s", count(failed, "rule"))
	}
	return ctx.Err()
}

func (a *app) printVerdict(v verdict, verbose bool) error {
	switch {
	case a.json:
		if err := a.object(v); err != nil {
			return err
		}
	case !v.Passed:
		a.line("FAIL  %s", v.Rule)
		a.line("      rule: %s", v.Text)
		a.line("      seen: %s", v.Error)
	case verbose:
		a.line("ok    %s (%s)", v.Rule, brief(v.Elapsed))
	default:
		return nil
	}
	return a.flush()
}
