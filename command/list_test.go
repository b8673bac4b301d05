package command

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/store"
)

func TestList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dsn, raw := held(t)
		m := application(t, dsn, sojourn.Options{})
		first, anonymous := visit(t, m, "user-1", nil), visit(t, m, "", map[string]any{"n": 1})
		time.Sleep(10 * time.Minute)
		second, other := visit(t, m, "user-1", nil), visit(t, m, "user-2", nil)
		time.Sleep(5 * time.Minute)
		defer unchanged(t, raw)() // By now a load would extend each session.

		cli(t, exitOK, "list", dsn).has("ID CREATED LAST SEEN ENDS SIZE USER", anonymous.ID()+" 15m ago 15m ago in 16m 4 B -", other.ID(), "user-2")
		cli(t, exitOK, "list", dsn, "-u", "user-1").has("ADDRESS AGENT", first.ID()).lacks(other.ID())
		cli(t, exitOK, "list", dsn, "-u", "user-3").has("no sessions")
		cli(t, exitOK, "show", dsn, first.ID())
		cli(t, exitOK, "stats", dsn)
		cli(t, exitProblems, "doctor", dsn)

		got := objects[summary](cli(t, exitOK, "list", dsn, "-u", "user-1", "--json"))
		if len(got) != 2 || got[0].ID != first.ID() || got[1].ID != second.ID() || !got[1].Ends.Equal(second.Info().Ends) {
			t.Errorf("got %+v", got)
		}
		if got := objects[summary](cli(t, exitOK, "list", dsn, "--json", "-n", "3")); len(got) != 3 {
			t.Errorf("--limit 3 gave %d", len(got))
		}
	})
}

func TestAnUnreadableRecordStopsNothing(t *testing.T) {
	dsn, raw := held(t)
	m := application(t, dsn, sojourn.Options{})
	good, bad := visit(t, m, "user-1", nil), visit(t, m, "user-1", nil)
	must(t, raw.Delete(t.Context(), bad.ID(), 0))
	_, err := raw.Create(t.Context(), store.Record{Key: bad.ID(), Value: []byte("junk")})
	must(t, err)
	cli(t, exitProblems, "list", dsn).has(good.ID(), "1 record could not be read", bad.ID())
	cli(t, exitProblems, "list", dsn, "-u", "user-1").has(good.ID(), "1 record could not be read")
	cli(t, exitProblems, "stats", dsn).has("Sessions 1", "Unreadable 1")
	cli(t, exitProblems, "show", dsn, bad.ID()).has("damaged")
}

func TestStoredTextIsEscaped(t *testing.T) {
	dsn, _ := held(t)
	m := application(t, dsn, sojourn.Options{ClientAddr: func(*http.Request) string { return hostile }})
	const user = "user-1" + hostile
	var id string
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("User-Agent", hostile+"\x9b")
	m.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s, err := m.Session(r.Context())
		must(t, err)
		must(t, sojourn.Key[map[string]string](hostile).Set(s, map[string]string{hostile: hostile + "\x9b"}))
		must(t, s.Login(r.Context(), user))
		id = s.ID()
	})).ServeHTTP(httptest.NewRecorder(), r)

	for _, args := range [][]string{{"list", dsn}, {"list", dsn, "-u", user}, {"show", dsn, id}} {
		cli(t, exitOK, args...).has(`\x1b[2J`, `\u202e`)
		if got := objects[summary](cli(t, exitOK, append(args, "--json")...)); got[0].User != user {
			t.Errorf("JSON gives the user %q", got[0].User)
		}
	}
	cli(t, exitFailed, "doctor", "bolt:%1b[2J%e2%80%ae").has(`\u202e`)
}
