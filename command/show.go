package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
)

func (a *app) showCommand() *cobra.Command {
	var codec string
	cmd := &cobra.Command{
		Use:   "show [DSN] ID",
		Short: "Show one session and its values",
		Long: `Show one session and its values, without extending it. Values in CBOR or JSON
are decoded, and any others are shown in hex.`,
		Example: `  sojourn show 4ZQ2JX7RLKD3WTM6YBHN5VCFAE
  sojourn show bolt:sessions.db 4ZQ2JX7RLKD3WTM6YBHN5VCFAE --json | jq .values`,
		Args: atMost(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			dsnArg, ids, err := splitIDs(args)
			switch {
			case err != nil:
				return err
			case len(ids) != 1:
				return failf(exitUsage, "give the id of one session")
			case codec != "" && !slices.Contains(codecs, codec):
				return failf(exitUsage, "--codec is cbor or json")
			}
			return a.show(cmd.Context(), dsnArg, ids[0], codec)
		},
	}
	cmd.Flags().StringVar(&codec, "codec", "", "the `NAME` of the application's codec, cbor or json; by default the values tell")
	completeWith(cmd, "codec", cobra.ShellCompDirectiveNoFileComp, codecs...)
	a.sessionFlags(cmd)
	return cmd
}

func (a *app) show(ctx context.Context, args []string, id, codec string) error {
	m, err := a.openSessions(ctx, args, sojourn.Options{})
	if err != nil {
		return err
	}
	defer m.close()
	session, err := m.Lookup(ctx, id)
	if exitCode(err) == exitNotFound {
		return fmt.Errorf("%w in %s", err, m.target)
	} else if err != nil {
		return err
	}
	values, err := readValues(session, codec)
	if err != nil {
		return err
	}
	s := summarize(session)
	if a.json {
		return a.object(struct {
			summary
			Values []value `json:"values"`
		}{s, values})
	}
	now := time.Now()
	a.table([][]string{
		{"ID", s.ID},
		{"User", field(s.User)},
		{"Created", moment(s.Created, now)},
		{"Last seen", moment(s.LastSeen, now)},
		{"Ends", moment(s.Ends, now)},
		{"Persistent", map[bool]string{true: "yes", false: "no"}[s.Persistent]},
		{"Address", field(s.Addr)},
		{"Agent", field(s.UserAgent)},
		{"Size", size(s.Size)},
	})
	if len(values) > 0 {
		a.line("")
		a.line("%-20s  %7s  %s", "KEY", "SIZE", "VALUE")
	}
	// Aligning would pad every row to the longest name, which is a client's to choose.
	for _, v := range values {
		a.line("%-20s  %7s  %s", field(v.Key), size(int64(len(v.Raw))), v.text)
	}
	return nil
}
