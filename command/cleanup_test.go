package command

import (
	"context"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
)

func TestCleanupLeavesEndsForListeners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dsn, raw := held(t)
		visit(t, application(t, dsn, sojourn.Options{}), "", nil)
		m := application(t, dsn, sojourn.Options{ListenersElsewhere: true})
		idle, left := visit(t, m, "", nil), visit(t, m, "", nil)
		want := map[string]sojourn.Reason{idle.ID(): sojourn.ReasonIdle, left.ID(): sojourn.ReasonLogout}
		must(t, sojourn.Cache[int]("c").Put(t.Context(), idle, "k", 1, 0))
		must(t, left.Destroy(t.Context()))
		time.Sleep(time.Hour)

		cli(t, exitOK, "cleanup", dsn).has("purged 1 record and swept 1 cache")
		for r := range raw.Scan(t.Context(), "") {
			if want[r.Key] == "" {
				t.Errorf("%s was left", r.Key)
			}
		}

		var out strings.Builder
		ctx, cancel := context.WithTimeout(t.Context(), 12*time.Minute)
		defer cancel()
		code := run(ctx, []string{"cleanup", dsn, "--interval", "5m", "--json"}, newConsole(nil, &out, io.Discard))
		if runs := objects[cleaning](output{t: t, out: out.String()}); code != exitOK || len(runs) != 3 {
			t.Errorf("the daemon gave exit code %d after %+v", code, runs)
		}
		if got := ends(t, dsn, sojourn.Options{}); !maps.Equal(got, want) {
			t.Errorf("listeners heard %v; want %v", got, want)
		}
	})
}

func TestTheDaemonOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, testserver.RedisOptions{})
	var out syncBuffer
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, []string{"cleanup", server.DSN("valkey"), "--interval", "20ms"}, newConsole(nil, &out, io.Discard))
	}()
	lastRun := func(failed bool) func() bool {
		return func() bool {
			text := out.String()
			return text != "" && strings.HasSuffix(text, "with an error\n") == failed
		}
	}
	testserver.Eventually(t, "a run", lastRun(false))
	server.Kill()
	testserver.Eventually(t, "a failed run", lastRun(true))
	server.Restart()
	testserver.Eventually(t, "a good run again", lastRun(false))
	if stop(); <-code != exitOK {
		t.Error("the exit code is not 0")
	}
}
