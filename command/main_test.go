//go:build unix

package command

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
)

// start runs the command as a process, whose output gathers in the buffer.
func start(t *testing.T, args ...string) (*exec.Cmd, *syncBuffer) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd, out := exec.CommandContext(t.Context(), self, args...), new(syncBuffer)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asCommand+"=1"), out, out
	must(t, cmd.Start())
	return cmd, out
}

func TestSIGTERMStopsTheDaemon(t *testing.T) {
	t.Parallel()
	cmd, out := start(t, "cleanup", "memory://", "--daemon")
	testserver.Eventually(t, "a run", func() bool { return strings.Contains(out.String(), "purged") })
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
}

func TestSIGINTStopsCheckCleanly(t *testing.T) {
	t.Parallel()
	// The delay keeps the suite from finishing before the signal, however late that is.
	proxy := testserver.Proxy(t, testserver.Redis(t, testserver.RedisOptions{}).Addr)
	proxy.SetDelay(50 * time.Millisecond)
	dsn := "valkey://" + proxy.Addr + "?read_timeout=20"
	visit(t, application(t, dsn, sojourn.Options{}), "", nil)
	defer unchanged(t, rawStore(t, dsn))()
	cmd, out := start(t, "check", dsn, "-v")
	testserver.Eventually(t, "a result", func() bool { return out.String() != "" })
	must(t, cmd.Process.Signal(os.Interrupt))
	proxy.SetDelay(0)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitInterrupted || !strings.Contains(out.String(), "interrupted") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestCompletionShowsNoPassword(t *testing.T) {
	t.Parallel()
	cmd, out := start(t, "__complete", "list", "redis://:s3cret@kv.example", "--colour", "red", "")
	if err := cmd.Wait(); err != nil || strings.Contains(out.String(), "s3cret") {
		t.Errorf("got %v:\n%s", err, out)
	}
}
