package integration_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/store"
)

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestCloseLeavesSessionsAndTheCallersStore(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		ctx, cancel := context.WithCancel(bg)
		st := must(store.Open(ctx, at.dsn))
		defer st.Close()
		opened, borrowing := must(Open(ctx, at.dsn, nil)), must(New(st, nil))
		cancel()
		s := opened.NewSession()
		check(s.Save(bg))
		must(borrowing.Load(bg, s.Token()))
		together(t, 4, func(i int) { check([]*Manager{opened, borrowing}[i%2].Close()) })

		for _, m := range []*Manager{opened, borrowing} {
			wantErr(t, "Load", errOf(m.Load(bg, s.Token())), store.ErrClosed)
			wantErr(t, "Save", m.NewSession().Save(bg), store.ErrClosed)
			wantErr(t, "RevokeAll", errOf(m.RevokeAll(bg)), store.ErrClosed)
			wantErr(t, "Rewrite", errOf(m.Rewrite(bg)), store.ErrClosed)
			wantErr(t, "Cleanup", m.Cleanup(bg), store.ErrClosed)
		}
		must(st.Get(bg, s.ID()))
	})
}

// timed fails on a goroutine that outlives the test.
func TestCloseUnderTrafficLeavesNoGoroutine(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{CleanupInterval: 10 * ms, WatchInterval: 10 * ms, Prefetch: true})
		p.OnEnd(func(ctx context.Context, _ Ended) error { <-ctx.Done(); return nil })
		check(p.saved().Destroy(bg))
		s := p.loggedIn("user-1")
		ctx := watching(t, s)
		p.around(latency(ms))
		together(t, 20, func(i int) {
			if i == 0 {
				time.Sleep(50 * ms)
				check(p.Close())
			}
			for range 100 {
				p.serve(visit(s.Token()), func(x exchange) { _, _ = counter.Update(x.ctx, x.s, increment) })
			}
		})
		pass(ms)
		wantErr(t, "the watch", context.Cause(ctx), store.ErrClosed)
		p.wantReport(store.ErrClosed)
	})
}

func TestReportsGoToTheLoggerByDefault(t *testing.T) {
	timed(t, func(t *testing.T, _ site) {
		var out bytes.Buffer
		m := must(Open(bg, "memory://", &Options{Logger: slog.New(slog.NewTextHandler(&out, nil))}))
		defer m.Close()
		m.OnEnd(func(context.Context, Ended) error { return errOutage })
		s := m.NewSession()
		check(s.Login(bg, "user-1"))
		check(s.Destroy(bg))
		check(m.Cleanup(bg))
		equal(t, "lines, and the error", []int{strings.Count(out.String(), "\n"), strings.Count(out.String(), errOutage.Error())}, []int{1, 1})
	})
}

func TestTrace(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		var events collected[string]
		p := at.start(Options{Trace: Trace{
			Created: func(context.Context) { events.add("created") },
			Ended:   func(_ context.Context, r Reason) { events.add(string(r)) },
			Lag:     func(_ context.Context, d time.Duration) { events.add(d.String()) },
		}})
		hear(p)
		s := p.saved()
		check(s.Login(bg, "user-1"))
		check(s.Destroy(bg))
		check(p.Cleanup(bg))
		p.saved()
		pass(time.Hour)
		check(p.Cleanup(bg))
		equal(t, "events", events.take(), []string{"created", "logout", "0s", "created", "29m0s", "idle"})
	})
}
