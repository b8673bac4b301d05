package command

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn"
)

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dsn, _ := held(t)
		cli(t, exitOK, "stats", dsn).has("Sessions 0", "--cookie")
		m := application(t, dsn, sojourn.Options{})
		visit(t, m, "user-2", nil) // It times out.
		old := visit(t, m, "user-1", map[string]any{"big": strings.Repeat("x", 100<<10)})
		must(t, old.Remember(100*day))
		must(t, old.Save(t.Context()))
		time.Sleep(40 * day)
		visit(t, m, "", map[string]any{"some": strings.Repeat("x", 300)})
		time.Sleep(time.Minute)
		visit(t, m, "", nil)

		st := objects[statistics](cli(t, exitOK, "stats", dsn, "--json"))[0]
		counts := func(h histogram) (all []int) {
			for _, b := range h {
				all = append(all, b.Count)
			}
			return all
		}
		got := fmt.Sprint(st.Sessions, st.SignedIn, st.Anonymous, st.Persistent, counts(st.Sizes), counts(st.Ages))
		if want := "3 1 2 1 [1 0 1 0 0 0 1] [1 1 0 0 0 0 0 1]"; got != want || st.MaxSize != int64(old.Info().Size) || st.TotalSize != st.MaxSize+310 {
			t.Errorf("got %s and %+v; want %s", got, st, want)
		}
		cli(t, exitOK, "stats", dsn).has("Sessions 3", "Largest 100 KiB", "< 1 KiB 1 ####", "< 1 hour 0 <").lacks("Reading")
		if o := cliWith(t, func(c *console) { c.errTerminal = true }, exitOK, "stats", dsn); !strings.Contains(o.err, "Reading") || !strings.HasSuffix(o.err, "\r") {
			t.Errorf("the progress bar is missing, or was left behind: %q", o.err)
		}
	})
}
