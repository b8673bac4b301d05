package command

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/command/internal/safetext"
)

func (a *app) listCommand() *cobra.Command {
	var (
		user  string
		limit uint
	)
	cmd := &cobra.Command{
		Use:   "list [DSN]",
		Short: "List the live sessions, or one user's",
		Long: `List the live sessions as they are read, in no order. With --user, list that
user's, oldest login first, with the address and browser of each.
No session is extended.`,
		Example: `  sojourn list --limit 20
  sojourn list --user user-1
  sojourn list bolt:sessions.db --json | jq -r .user`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkUser(cmd, user); err != nil {
				return err
			}
			return a.list(cmd.Context(), args, user, limit)
		},
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", "only the sessions of the user with this `ID`")
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "stop after `N` sessions")
	a.sessionFlags(cmd)
	return cmd
}

func (a *app) list(ctx context.Context, args []string, user string, limit uint) error {
	var bad skipped
	m, err := a.openSessions(ctx, args, sojourn.Options{OnError: func(_ context.Context, err error) { bad.add(err) }})
	if err != nil {
		return err
	}
	defer m.close()
	all := m.All(ctx)
	if user != "" {
		all = userSessions(ctx, m, user)
	}
	var n uint
	for s, err := range bad.readable(all) {
		if err != nil {
			return err
		}
		if !a.json {
			a.listRow(summarize(s), n == 0, user != "")
		} else if err := a.object(summarize(s)); err != nil {
			return err
		}
		if n++; n == limit {
			break
		}
	}
	switch {
	case n > 0 || bad.err() != nil || a.json:
	case user != "":
		a.note("that user has no sessions in %s", m.target)
	default:
		a.noteEmpty(m.target)
	}
	return bad.err()
}

func userSessions(ctx context.Context, m sessions, user string) iter.Seq2[*sojourn.Session, error] {
	return func(yield func(*sojourn.Session, error) bool) {
		list, err := m.UserSessions(ctx, user)
		if err != nil {
			yield(nil, err)
		}
		for _, s := range list {
			if !yield(s, nil) {
				return
			}
		}
	}
}

// listRow prints in columns of fixed width, so that no row waits for the others.
func (a *app) listRow(s summary, first, oneUser bool) {
	const columns, userColumns = "%-26s  %-9s  %-9s  %-9s  %7s  %s", "%-26s  %-9s  %-9s  %-9s  %7s  %-15s  %s"
	format, head, tail := columns, []any{"USER"}, []any{field(s.User)}
	if oneUser {
		format, head, tail = userColumns, []any{"ADDRESS", "AGENT"}, []any{field(s.Addr), field(s.UserAgent)}
	}
	if first {
		a.line(format, append([]any{"ID", "CREATED", "LAST SEEN", "ENDS", "SIZE"}, head...)...)
	}
	now := time.Now()
	a.line(format, append([]any{s.ID, relative(s.Created, now), relative(s.LastSeen, now), relative(s.Ends, now), size(s.Size)}, tail...)...)
}

// field shows stored text, or a dash for none.
func field(s string) string {
	if s == "-" {
		return `"-"`
	}
	return cmp.Or(safetext.Field(s), "-")
}
