package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn/command/internal/transfer"
)

const destinationVar = "SESSION_DSN_TO"

func (a *app) copyCommand() *cobra.Command {
	var opts transfer.Options
	cmd := &cobra.Command{
		Use:   "copy [FROM TO]",
		Short: "Copy a namespace to another store",
		Long: `Copy a namespace between any two stores. Tokens, expiry, user lists, caches and
pending ends all work afterwards. It needs no keys, and leaves the source as it
is. With no arguments, it copies from SESSION_DSN to SESSION_DSN_TO.

Stop the application, copy, and start it on the destination. After an
interruption, run the same command again. Do not copy again once the application
uses the destination: that could bring back sessions that have logged out.`,
		Example: `  sojourn copy bolt:sessions.db valkey://kv.example
  sojourn copy env:OLD_DSN env:NEW_DSN
  sojourn copy env:OLD_DSN env:NEW_DSN --overwrite --prune   # catch up before the switch`,
		Args: atMost(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && os.Getenv(destinationVar) != "" {
				args = []string{"env:" + dsnVar, "env:" + destinationVar}
			}
			if len(args) != 2 {
				return failf(exitUsage, "give both FROM and TO, or set %s and %s", dsnVar, destinationVar)
			}
			from, err := a.target(args[:1])
			if err != nil {
				return fmt.Errorf("source: %w", err)
			}
			to, err := a.target(args[1:])
			if err != nil {
				return fmt.Errorf("destination: %w", err)
			}
			return a.copy(cmd.Context(), from, to, opts)
		},
	}
	cmd.Flags().BoolVar(&opts.Overwrite, "overwrite", false, "replace records that differ, and add those that a finished copy lacks")
	cmd.Flags().BoolVar(&opts.Prune, "prune", false, "delete the destination's records that the source lacks")
	a.cookieFlag(cmd)
	return cmd
}

type copyReport struct {
	Copied      int           `json:"copied"`
	Identical   int           `json:"identical"`
	Overwritten int           `json:"overwritten"`
	Pruned      int           `json:"pruned"`
	Expired     int           `json:"expired"`
	Conflicts   int           `json:"conflicts"`
	Withheld    int           `json:"withheld"`
	Changed     int           `json:"changed"`
	Extra       int           `json:"extra"`
	Unreadable  int           `json:"unreadable"`
	Finished    bool          `json:"finished"`
	Elapsed     time.Duration `json:"elapsed_ns"`
}

func (a *app) copy(ctx context.Context, from, to target, opts transfer.Options) error {
	source, err := from.open(ctx) // First, so that a mistyped one creates nothing.
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer source.Close()
	dest, err := to.create(ctx)
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	defer dest.Close()

	start := time.Now()
	opts.Observe = a.copyObserver()
	a.progress("Copying", unknownTotal)
	r, err := transfer.Copy(ctx, transfer.End{Store: source, Prefix: from.prefix}, transfer.End{Store: dest, Prefix: to.prefix}, opts)
	a.endProgress()
	if errors.Is(err, transfer.ErrSame) || errors.Is(err, transfer.ErrPruneAll) {
		return exitError{err, exitUsage}
	}
	n := r.Counts
	report := copyReport{
		Copied: n[transfer.Copied], Identical: n[transfer.Identical], Overwritten: n[transfer.Overwritten],
		Pruned: n[transfer.Pruned], Expired: n[transfer.Expired], Conflicts: n[transfer.Conflict],
		Withheld: n[transfer.Withheld], Changed: r.Changed(), Extra: n[transfer.Extra], Unreadable: n[transfer.Unreadable],
		Finished: err == nil, Elapsed: time.Since(start),
	}
	if err := cmp.Or(a.printCopy(report), a.flush()); err != nil {
		return err
	}
	if r.Empty {
		a.noteEmpty(from)
	}
	if r.Resumed && report.Copied > 0 {
		a.note("this run resumed a copy. If the application has used the destination since that began, sessions that logged out there are back: revoke them again.")
	}
	if err != nil {
		a.note("the copy is not finished: run the same command again before the application uses the destination")
		return err
	}
	if r.Merged && report.Extra > 0 {
		a.note("the destination also has %s of its own", count(report.Extra, "record"))
		report.Extra = 0
	}
	return report.problems()
}

// copyObserver moves the progress bar, and names the first few records of each
// kind that need a look.
func (a *app) copyObserver() func(string, transfer.Outcome) {
	const maxNamed = 10
	kinds := map[transfer.Outcome]string{transfer.Conflict: "conflict", transfer.Withheld: "withheld", transfer.Extra: "extra", transfer.Unreadable: "unreadable"}
	named := map[transfer.Outcome]int{}
	verifying := false
	return func(key string, o transfer.Outcome) {
		if o >= transfer.Matched && !verifying {
			verifying = true
			a.progress("Verifying", unknownTotal)
		}
		if kind := kinds[o]; kind != "" && named[o] < maxNamed {
			named[o]++
			a.note("%s: %s", kind, field(key))
		}
		a.step()
	}
}

func (a *app) printCopy(r copyReport) error {
	if a.json {
		return a.object(r)
	}
	rows := [][]string{{"Copied", number(r.Copied)}, {"Identical", number(r.Identical)}}
	for _, row := range []struct {
		name string
		n    int
	}{
		{"Overwritten", r.Overwritten}, {"Pruned", r.Pruned}, {"Expired", r.Expired}, {"Conflicts", r.Conflicts},
		{"Withheld", r.Withheld}, {"Changed", r.Changed}, {"Extra", r.Extra}, {"Unreadable", r.Unreadable},
	} {
		if row.n > 0 {
			rows = append(rows, []string{row.name, number(row.n)})
		}
	}
	a.table(append(rows, []string{"Time", brief(r.Elapsed)}))
	return nil
}

// problems says why the two ends differ, and what to do.
func (r copyReport) problems() error {
	var text string
	say := func(n int, what string) {
		if n > 0 {
			text += "\n" + count(n, "record") + " " + what
		}
	}
	say(r.Conflicts, "left alone, being different at the destination (--overwrite replaces).")
	say(r.Withheld, "withheld, being missing from a finished copy, perhaps by a logout at the destination (--overwrite adds).")
	say(r.Changed, "changed during the copy, so one end is in use (--overwrite catches up).")
	say(r.Extra, "at the destination alone, perhaps by a logout at the source (--prune deletes).")
	if text != "" {
		text += "\nUse --overwrite and --prune only if the application has not yet used the destination."
	}
	say(r.Unreadable, "not copied, being damaged or in a newer format.")
	if text == "" {
		return nil
	}
	return failf(exitProblems, "the destination differs from the source:%s", text)
}
