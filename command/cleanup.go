package command

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/store"
)

func (a *app) cleanupCommand() *cobra.Command {
	var (
		daemon   bool
		interval time.Duration
	)
	cmd := &cobra.Command{
		Use:   "cleanup [DSN]",
		Short: "Remove expired records, once or as a daemon",
		Long: `Remove expired records, and the caches of sessions that have timed out.

Ends that an application keeps for its listeners are left for them. Any number
of cleaners may run at once. A daemon outlasts the store's outages, and stops
with exit code 0 on SIGINT or SIGTERM.`,
		Example: `  sojourn cleanup
  sojourn cleanup --daemon --interval 5m --json`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if interval < 10*time.Millisecond {
				return failf(exitUsage, "--interval must be 10ms or more")
			}
			if !daemon && !cmd.Flags().Changed("interval") {
				interval = 0
			}
			return a.cleanup(cmd.Context(), args, interval)
		},
	}
	cmd.Flags().BoolVar(&daemon, "daemon", false, "keep running, in the foreground")
	cmd.Flags().DurationVar(&interval, "interval", time.Minute, "the time between runs, such as 30s; implies --daemon")
	a.sessionFlags(cmd)
	return cmd
}

// cleaning is one run of the cleaner.
type cleaning struct {
	Time       time.Time     `json:"time"`
	Purged     int64         `json:"purged"`
	Caches     int64         `json:"caches"`
	Unreadable int           `json:"unreadable"`
	Elapsed    time.Duration `json:"elapsed_ns"`
	Error      string        `json:"error,omitempty"`
}

// purgeCounter learns what Manager.Cleanup does not return.
type purgeCounter struct {
	store.Store
	purged *atomic.Int64
}

func (s purgeCounter) Purge(ctx context.Context) (int, error) {
	n, err := s.Store.Purge(ctx)
	s.purged.Add(int64(n))
	return n, err
}

// cleanup runs the cleaner at an interval, or once if that is 0.
func (a *app) cleanup(ctx context.Context, args []string, interval time.Duration) error {
	var (
		purged, caches atomic.Int64
		bad            *skipped // of the run under way
	)
	m, err := a.openSessions(ctx, args, sojourn.Options{
		OnError: func(_ context.Context, err error) { bad.add(err) },
		Trace: sojourn.Trace{
			Store: func(s store.Store) store.Store { return purgeCounter{s, &purged} },
			// With no listeners, caches are the only work that is due.
			Lag: func(context.Context, time.Duration) { caches.Add(1); a.step() },
		},
	})
	if err != nil {
		return err
	}
	defer m.close()
	for {
		start := time.Now()
		bad = new(skipped)
		if interval == 0 {
			a.progress("Cleaning", unknownTotal)
		}
		failure := m.Cleanup(ctx)
		a.endProgress()
		failure = cmp.Or(failure, bad.err())
		if interval != 0 && ctx.Err() != nil {
			return nil
		}
		run := cleaning{Time: start.UTC(), Purged: purged.Swap(0), Caches: caches.Swap(0), Unreadable: bad.n, Elapsed: time.Since(start)}
		if err := a.printCleaning(run, failure); err != nil || interval == 0 {
			return cmp.Or(err, failure)
		}
		if failure != nil {
			a.note("%s", explain(failure))
		}
		if clock.Sleep(ctx, interval) != nil {
			return nil
		}
	}
}

func (a *app) printCleaning(run cleaning, failure error) error {
	outcome := ""
	if failure != nil {
		run.Error, outcome = failure.Error(), ", with an error"
	}
	if !a.json {
		a.line("%s  purged %s and swept %s in %s%s", run.Time.Format(time.RFC3339),
			count(int(run.Purged), "record"), count(int(run.Caches), "cache"), brief(run.Elapsed), outcome)
	} else if err := a.object(run); err != nil {
		return err
	}
	return a.flush()
}
