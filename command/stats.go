package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
)

func (a *app) statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stats [DSN]",
		Short: "Count the sessions, by size and by age",
		Long: `Count the live sessions, with histograms of their size and age. It reads every
session, in constant memory, and extends none.`,
		Example: `  sojourn stats
  sojourn stats --cookie __Host-admin --json | jq .sessions`,
		Args: atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.stats(cmd.Context(), args) },
	}
	a.sessionFlags(cmd)
	return cmd
}

type statistics struct {
	Sessions   int       `json:"sessions"`
	SignedIn   int       `json:"signed_in"`
	Anonymous  int       `json:"anonymous"`
	Persistent int       `json:"persistent"`
	Unreadable int       `json:"unreadable"`
	TotalSize  int64     `json:"total_size"`
	MaxSize    int64     `json:"max_size"`
	Sizes      histogram `json:"size_bytes"`
	Ages       histogram `json:"age_seconds"`
}

func newStatistics() *statistics {
	const minute, hour, day = 60, 3600, 86400
	return &statistics{
		Sizes: histogram{
			{64, 0, "< 64 B"}, {256, 0, "< 256 B"}, {1 << 10, 0, "< 1 KiB"}, {4 << 10, 0, "< 4 KiB"},
			{16 << 10, 0, "< 16 KiB"}, {64 << 10, 0, "< 64 KiB"}, {0, 0, "larger"},
		},
		Ages: histogram{
			{minute, 0, "< 1 minute"}, {10 * minute, 0, "< 10 minutes"}, {hour, 0, "< 1 hour"}, {6 * hour, 0, "< 6 hours"},
			{day, 0, "< 1 day"}, {7 * day, 0, "< 7 days"}, {30 * day, 0, "< 30 days"}, {0, 0, "older"},
		},
	}
}

func (st *statistics) add(s summary, now time.Time) {
	st.Sessions++
	if s.User != "" {
		st.SignedIn++
	} else {
		st.Anonymous++
	}
	if s.Persistent {
		st.Persistent++
	}
	st.TotalSize, st.MaxSize = st.TotalSize+s.Size, max(st.MaxSize, s.Size)
	st.Sizes.add(s.Size)
	st.Ages.add(int64(now.Sub(s.Created) / time.Second))
}

func (a *app) stats(ctx context.Context, args []string) error {
	m, err := a.openSessions(ctx, args, sojourn.Options{})
	if err != nil {
		return err
	}
	defer m.close()
	var bad skipped
	st := newStatistics()
	a.progress("Reading", unknownTotal)
	for s, err := range bad.readable(m.All(ctx)) {
		if err != nil {
			return err
		}
		st.add(summarize(s), time.Now())
		a.step()
	}
	a.endProgress()
	st.Unreadable = bad.n
	if a.json {
		if err := a.object(st); err != nil {
			return err
		}
		return bad.err()
	}
	if st.Sessions+st.Unreadable == 0 {
		a.noteEmpty(m.target)
	}
	a.table([][]string{
		{"Sessions", number(st.Sessions)},
		{"Signed in", number(st.SignedIn)},
		{"Anonymous", number(st.Anonymous)},
		{"Persistent", number(st.Persistent)},
		{"Unreadable", number(st.Unreadable)},
		{"Total size", size(st.TotalSize)},
		{"Largest", size(st.MaxSize)},
	})
	if st.Sessions > 0 {
		a.line("")
		a.table(slices.Concat(st.Sizes.rows("SIZE"), [][]string{{"", ""}}, st.Ages.rows("AGE")))
	}
	return bad.err()
}

// histogram is buckets in rising order. The last has no bound.
type histogram []bucket

type bucket struct {
	Below int64 `json:"below,omitempty"`
	Count int   `json:"count"`
	label string
}

func (h histogram) add(v int64) {
	h[slices.IndexFunc(h, func(b bucket) bool { return v < b.Below || b.Below == 0 })].Count++
}

func (h histogram) rows(title string) [][]string {
	const width = 40
	most := 1
	for _, b := range h {
		most = max(most, b.Count)
	}
	rows := [][]string{{title, fmt.Sprintf("%10s", "SESSIONS")}}
	for _, b := range h {
		rows = append(rows, []string{b.label, fmt.Sprintf("%10s", number(b.Count)), strings.Repeat("#", (b.Count*width+most-1)/most)})
	}
	return rows
}
