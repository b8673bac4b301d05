package command

import (
	"os"
	"strings"
	"testing"

	"github.com/sojourn/sojourn"
)

func TestDSNFromTheEnvironment(t *testing.T) {
	dsn, _ := held(t)
	other, _ := held(t)
	s := visit(t, application(t, dsn, sojourn.Options{}), "user-1", nil)
	t.Setenv(dsnVar, dsn)
	t.Setenv(destinationVar, other)
	cli(t, exitOK, "list").has(s.ID())
	cli(t, exitOK, "show", s.ID()).has("user-1")
	cli(t, exitOK, "list", other).lacks(s.ID())
	cli(t, exitOK, "copy").has("Copied 2")
	cli(t, exitOK, "revoke", s.ID()).has("Revoked 1 session")
	cli(t, exitOK, "list", "env:"+destinationVar).has(s.ID())
}

func TestTheDefaultStore(t *testing.T) {
	t.Chdir(t.TempDir())
	cli(t, exitUsage, "list").has("no store is named")
	cli(t, exitUsage, "check").has("no store is named")
	s := visit(t, application(t, sojourn.DSNFromEnv(), sojourn.Options{}), "", nil)
	cli(t, exitOK, "list").has(s.ID())
}

func TestCookieNamesTheNamespace(t *testing.T) {
	for _, name := range []string{"__Host-admin", "__secure-admin", "admin", "__Host-session"} {
		dsn, _ := held(t)
		m := application(t, dsn, sojourn.Options{Cookie: sojourn.Cookie{Name: name}})
		s := visit(t, m, "user-1", nil)
		if name != "__Host-session" {
			cli(t, exitOK, "list", dsn).has("--cookie").lacks(s.ID())
			cli(t, exitOK, "list", dsn+"?prefix=admin:", "--cookie", "other").has(s.ID())
		}
		cli(t, exitOK, "list", dsn, "--cookie", name).has(s.ID())
		cli(t, exitOK, "revoke", dsn, "--cookie", name, "-u", "user-1")
		if alive(t, m, s) {
			t.Errorf("%s: not revoked", name)
		}
	}
}

func TestAMistypedStoreIsNotCreated(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, dsn := range []string{"bolt:data/typo.db", "sqlite:typo.db"} {
		for _, line := range []string{"doctor X", "list X", "show X " + absentID, "stats X", "revoke X --all -y", "cleanup X", "cleanup X --daemon", "copy X bolt:new.db"} {
			cli(t, exitFailed, strings.Fields(strings.Replace(line, "X", dsn, 1))...).has("typo.db")
		}
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("found %v, %v", files, err)
	}
}

func TestAMistypedTableIsNotCreated(t *testing.T) {
	t.Parallel()
	dsn := dsnOf(t, "postgres") + "&table=typo"
	for range 2 {
		cli(t, exitFailed, "stats", dsn).has("typo")
	}
}
