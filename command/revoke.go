package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
)

// revocation is what to revoke: ids, a user's sessions, or all.
type revocation struct {
	ids       []string
	user      string
	all, yes  bool
	retention time.Duration
}

func (a *app) revokeCommand() *cobra.Command {
	var r revocation
	cmd := &cobra.Command{
		Use:   "revoke [DSN] (ID... | --user ID | --all)",
		Short: "End sessions: by id, one user's, or all",
		Long: `End sessions for good: by id, all of one user's, or all in the namespace, which
asks first. An application that listens for ends hears of these too.`,
		Example: `  sojourn revoke 4ZQ2JX7RLKD3WTM6YBHN5VCFAE
  sojourn revoke --user user-1
  sojourn revoke bolt:sessions.db --all --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			dsnArg, ids, err := splitIDs(args)
			if err != nil && len(args) == 1 && (r.all || r.user != "") {
				dsnArg, err = args, nil // No id is due, so it is a DSN, however bad.
			}
			if err := cmp.Or(checkUser(cmd, r.user), err); err != nil {
				return err
			}
			r.ids = ids
			if byID, byUser := len(ids) > 0, r.user != ""; byID && (byUser || r.all) || !byID && byUser == r.all {
				return failf(exitUsage, "say what to revoke in one way: ids, --user or --all")
			}
			if r.retention < time.Second {
				return failf(exitUsage, "--retention must be a second or more")
			}
			if r.all && !r.yes && !a.inTerminal {
				return failf(exitUsage, "--all asks first, and there is no terminal to ask on: add --yes")
			}
			return a.revoke(cmd.Context(), dsnArg, r)
		},
	}
	cmd.Flags().StringVarP(&r.user, "user", "u", "", "end the sessions of the user with this `ID`")
	cmd.Flags().BoolVar(&r.all, "all", false, "end every session in the namespace")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&r.retention, "retention", day, "how long an end waits for the application's listeners, such as 72h")
	a.sessionFlags(cmd)
	return cmd
}

func (a *app) revoke(ctx context.Context, args []string, r revocation) error {
	m, err := a.openSessions(ctx, args, sojourn.Options{
		Retention: r.retention,
		Trace:     sojourn.Trace{Ended: func(context.Context, sojourn.Reason) { a.step() }},
	})
	if err != nil {
		return err
	}
	defer m.close()
	if r.all && !r.yes {
		yes, err := a.confirm(ctx, fmt.Sprintf("End every session in %s, and sign everyone out?", m.target))
		if !yes {
			return cmp.Or(err, failf(exitDeclined, "nothing was revoked"))
		}
	}
	var result struct {
		Revoked  int      `json:"revoked"`
		NotFound []string `json:"not_found,omitempty"`
	}
	a.progress("Revoking", unknownTotal)
	switch {
	case r.all:
		result.Revoked, err = m.RevokeAll(ctx)
	case r.user != "":
		result.Revoked, err = m.RevokeUser(ctx, r.user)
	default:
		result.Revoked, result.NotFound, err = revokeIDs(ctx, m, r.ids)
	}
	a.endProgress()
	if result.Revoked == 0 && (err == nil || errors.Is(err, sojourn.ErrNotFound)) && m.empty(ctx) {
		return failf(exitNotFound, "nothing was revoked: %s", emptyHint(m.target))
	}
	if a.json {
		return cmp.Or(err, a.object(result))
	}
	a.line("Revoked %s in %s.", count(result.Revoked, "session"), m.target)
	return err
}

// revokeIDs goes on past an id that is missing or unreadable.
func revokeIDs(ctx context.Context, m sessions, ids []string) (revoked int, missing []string, err error) {
	var bad skipped
	done := map[string]bool{}
	for _, id := range ids {
		if done[id] {
			continue
		}
		done[id] = true
		if err := ctx.Err(); err != nil {
			return revoked, missing, err
		}
		switch ended, err := m.Revoke(ctx, id); {
		case unreadable(err):
			bad.add(err)
		case err != nil:
			return revoked, missing, err
		case ended:
			revoked++
		default:
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		err = fmt.Errorf("%w: %s", sojourn.ErrNotFound, strings.Join(missing, ", "))
	}
	return revoked, missing, errors.Join(bad.err(), err)
}
