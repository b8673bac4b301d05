package command

import (
	"context"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
)

func TestRevoke(t *testing.T) {
	t.Parallel()
	dsn := dsnOf(t, "valkey")
	m := application(t, dsn, sojourn.Options{ListenersElsewhere: true})
	var all []*sojourn.Session
	for _, user := range []string{"", "user-1", "user-1", "user-2", ""} {
		all = append(all, visit(t, m, user, nil))
	}
	expectEnded := func(n int) {
		t.Helper()
		for i, s := range all {
			if alive(t, m, s) != (i >= n) {
				t.Errorf("after %d were revoked, session %d is not as it should be", n, i)
			}
		}
	}
	cli(t, exitNotFound, "revoke", dsn, absentID, all[0].ID(), all[0].ID(), "--json").has(`{"revoked":1,"not_found":["` + absentID + `"]}`)
	expectEnded(1)
	cli(t, exitOK, "revoke", dsn, "--user", "user-1").has("Revoked 2 sessions")
	expectEnded(3)
	cli(t, exitOK, "revoke", dsn, "--all", "--yes").has("Revoked 2 sessions")
	expectEnded(5)

	want := map[string]sojourn.Reason{}
	for _, s := range all {
		want[s.ID()] = sojourn.ReasonRevoked
	}
	if got := ends(t, dsn, sojourn.Options{}); !maps.Equal(got, want) {
		t.Errorf("listeners heard %v", got)
	}
}

func TestRevokeAllAsks(t *testing.T) {
	dsn, _ := held(t)
	m := application(t, dsn, sojourn.Options{})
	s := visit(t, m, "", nil)
	answer := func(text string) func(*console) {
		return func(c *console) { c.in, c.inTerminal = strings.NewReader(text), true }
	}
	cli(t, exitUsage, "revoke", dsn, "--all").has("--yes")
	for _, no := range []string{"", "\n", "n\n", "yes please\n"} {
		cliWith(t, answer(no), exitDeclined, "revoke", dsn, "--all").has(dsn, "[y/N]", "nothing was revoked")
	}

	keyboard, _ := io.Pipe()
	defer keyboard.Close()
	var prompt syncBuffer
	c := newConsole(keyboard, io.Discard, &prompt)
	c.inTerminal = true
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	code := make(chan int)
	go func() { code <- run(ctx, []string{"revoke", dsn, "--all"}, c) }()
	testserver.Eventually(t, "the question", func() bool { return prompt.String() != "" })
	if interrupt(); <-code != exitInterrupted || !alive(t, m, s) {
		t.Fatal("revoked without a yes, or the wrong exit code")
	}

	if cliWith(t, answer(" Yes\r\n"), exitOK, "revoke", dsn, "--all"); alive(t, m, s) {
		t.Error("not revoked")
	}
}

func TestCommandCoversEveryCookieAndShortensNothing(t *testing.T) {
	t.Parallel()
	dsn := dsnOf(t, "valkey")
	shop, admin := application(t, dsn, sojourn.Options{}), application(t, dsn, sojourn.Options{Cookie: sojourn.Cookie{Name: "admin"}})
	customer, operator := visit(t, shop, "1", nil), visit(t, admin, "1", nil)
	cli(t, exitOK, "list", dsn+"&ttl=1").has(customer.ID(), operator.ID())
	cli(t, exitOK, "show", dsn+"&ttl=1", operator.ID())
	if s, err := admin.Lookup(t.Context(), operator.ID()); err != nil || !s.Info().Ends.Equal(operator.Info().Ends) {
		t.Errorf("the session was ended or shortened: %v", err)
	}
	cli(t, exitOK, "revoke", dsn, "--user", "1").has("Revoked 2 sessions")
}

func TestRevokeInAnEmptyNamespace(t *testing.T) {
	dsn := "sqlite:" + t.TempDir() + "/s.db"
	visit(t, application(t, dsn, sojourn.Options{Cookie: sojourn.Cookie{Name: "shop"}}), "user-1", nil)
	for _, what := range [][]string{{"--user", "user-1"}, {"--all", "--yes"}, {absentID}} {
		cli(t, exitNotFound, append([]string{"revoke", dsn}, what...)...).has("nothing was revoked", "--cookie")
	}
	cli(t, exitOK, "revoke", dsn, "--cookie", "shop", "--user", "user-2").has("Revoked 0")
}
