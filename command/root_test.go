package command

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
)

var commands = []string{"check", "doctor", "list", "show", "stats", "revoke", "cleanup", "schema", "copy"}

func TestHelp(t *testing.T) {
	cli(t, exitOK).has(commands...)
	manual, err := os.ReadFile("../docs/command.md")
	must(t, err)
	for _, name := range commands {
		help := cli(t, exitOK, "help", name).has("Examples:", "sojourn "+name)
		_, flags, _ := strings.Cut(help.out, "Flags:")
		for _, word := range strings.Fields(flags) {
			if strings.HasPrefix(word, "--") && !strings.Contains(string(manual), word) {
				t.Errorf("the manual lacks %s of %s", word, name)
			}
		}
	}
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		cli(t, exitOK, "completion", shell).has("__complete")
	}
	cli(t, exitOK, "__complete", "schema", "m").has("mysql mariadb")
	cli(t, exitOK, "__complete", "show", "--codec", "").has("cbor json")
	cli(t, exitOK, "__complete", "re").has("revoke")
}

func TestUsage(t *testing.T) {
	for line, want := range map[string]string{
		"lisst":                                 "did you mean list?",
		"list --colour":                         "unknown flag --colour",
		"list --limit -1":                       "bad value for --limit",
		"list --user":                           "--user needs a value",
		"list memory:// --user=":                "--user is empty",
		"list a:b c:d":                          "too many arguments",
		"list sessions.db":                      "not a URL",
		"list env:SOJOURN_UNSET":                "SOJOURN_UNSET is not set",
		"show memory://":                        "the id of one session",
		"show memory:// 123":                    "argument 2 is not a session's id",
		"show " + absentID + " --codec gob":     "cbor or json",
		"revoke memory://":                      "ids, --user or --all",
		"revoke memory:// --all -y --user=":     "--user is empty",
		"revoke memory:// --all -y -u user-1":   "in one way",
		"revoke memory:// --all -y " + absentID: "in one way",
		"revoke sessions.db --all -y":           "not a URL",
		"revoke sessions.db " + absentID:        "not a URL",
		"cleanup memory:// --interval 0":        "10ms or more",
		"copy memory://":                        "both FROM and TO",
		"schema bolt:s.db":                      "only SQL stores",
	} {
		cli(t, exitUsage, strings.Fields(line)...).has(want, "--help")
	}
}

func TestAMisplacedDSNIsNeverShown(t *testing.T) {
	// The store's host is never dialled: each line fails before that.
	for _, secret := range []string{"redis://app:s3cret@kv.example", "kv.example:6379,password=s3cret"} {
		for _, line := range []string{
			"X", "-X", "--X", "--=X", "help X", "help completion X", "completion X", "completion bash X", "--json=X", "--version=X",
			"list X X", "list env:X", "list memory:// --limit X", "list memory:// --password=X", "list memory:// -pX",
			"list memory:// --cookie X", "list memory:// --keys-file X", "show memory:// X", "show X X X",
			"show " + absentID + " --codec X", "revoke memory:// X", "cleanup --interval X", "copy X", "copy X X X",
			"schema X", "schema mysql --table X",
		} {
			cli(t, exitUsage, strings.Fields(strings.ReplaceAll(line, "X", secret))...).lacks("s3cret")
		}
		cli(t, exitOK, "list", "memory://", "--user", secret).lacks("s3cret")
		cli(t, exitNotFound, "revoke", "memory://", "--user", secret).lacks("s3cret")
	}
}

func TestNoPasswordIsShown(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, testserver.RedisOptions{User: "app", Password: "s3cret"})
	right := server.DSN("valkey") + "?read_timeout=20"
	lines := []string{"doctor X", "list X", "stats X", "cleanup X", "revoke X --all -y", "copy X memory://", "copy memory:// X"}
	for _, line := range lines {
		// A bare server does not log its writes, and has nothing to revoke.
		code := map[string]int{"doctor X": exitProblems, "revoke X --all -y": exitNotFound}[line]
		cli(t, code, strings.Fields(strings.Replace(line, "X", right, 1))...).lacks("s3cret")
	}
	for _, line := range append(lines, "check X", "doctor X --json", "show X "+absentID) {
		cli(t, exitFailed, strings.Fields(strings.Replace(line, "X", strings.Replace(right, "s3cret", "s3cret2", 1), 1))...).lacks("s3cret")
	}
}

func TestAFailedWriteIsAFailure(t *testing.T) {
	dsn, _ := held(t)
	visit(t, application(t, dsn, sojourn.Options{}), "", nil)
	r, w := io.Pipe()
	must(t, r.Close())
	cliWith(t, func(c *console) { c.out = bufio.NewWriter(w) }, exitFailed, "list", dsn).has("closed pipe")
}
