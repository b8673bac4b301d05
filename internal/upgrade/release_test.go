//go:build unix

package upgrade

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
)

// firstRelease is the commit that stored format 1.
const firstRelease = "e6f033e"

var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "sojourn-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	testserver.Main(m)
}

func command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GOWORK=off")
	return cmd
}

// goCommand passes on this test's -race, so that the dependencies are in the build cache.
func goCommand(verb string, args ...string) *exec.Cmd {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append([]string{"-race"}, args...)
	}
	return command(scratch, "go", append([]string{verb}, args...)...)
}

const mainOfApp = `package main

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"

	"github.com/sojourn/sojourn/internal/upgrade"
)

func main() {
	app, err := upgrade.Open(os.Getenv("DSN"), os.Getenv("COOKIE"))
	if err != nil {
		log.Fatal(err)
	}
	defer app.Close()
	fmt.Println(httptest.NewServer(app).URL)
	io.Copy(io.Discard, os.Stdin)
}
`

// unpack puts the first release in scratch, with this package's application and the
// simulation, and builds the application. It returns what went wrong.
var unpack = sync.OnceValue(func() string {
	script := `git -C "$1" archive ` + firstRelease + ` | tar -x && mkdir -p internal/upgrade/main &&
		cp "$1/internal/upgrade/app.go" internal/upgrade && cp -R "$1/internal/simulation" internal && cat >internal/upgrade/main/main.go`
	root, _ := filepath.Abs("../..")
	extract := command(scratch, "sh", "-c", script, "sh", root)
	extract.Stdin = strings.NewReader(mainOfApp)
	for _, cmd := range []*exec.Cmd{extract, goCommand("build", "-ldflags=-w", "-o", "app", "./internal/upgrade/main")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return err.Error() + "\n" + string(out)
		}
	}
	return ""
})

func needFirstRelease(t *testing.T) {
	t.Helper()
	if command(".", "git", "cat-file", "-e", firstRelease+"^{commit}").Run() != nil {
		t.Skip("this copy of the repository lacks the first release, commit " + firstRelease)
	}
	if failure := unpack(); failure != "" {
		t.Fatal(failure)
	}
}

// startReleased runs the application on the first release, and returns its URL.
func startReleased(t *testing.T, dsn, cookie string) (url string, stop func()) {
	t.Helper()
	var log bytes.Buffer
	cmd := command(scratch, "./app")
	cmd.Env, cmd.Stderr = append(cmd.Env, "DSN="+dsn, "COOKIE="+cookie, "GORACE=atexit_sleep_ms=0"), &log
	stdin, stdout := must[io.WriteCloser](t)(cmd.StdinPipe()), must[io.ReadCloser](t)(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = stdin.Close()
		// It logs each record that it takes for junk.
		if err := cmd.Wait(); err != nil || strings.Contains(log.String(), "ERROR") {
			t.Errorf("the first release ended with %v, and logged:\n%s", err, &log)
		}
	})
	t.Cleanup(stop)
	return strings.TrimSpace(must[string](t)(bufio.NewReader(stdout).ReadString('\n'))), stop
}

func must[T any](t *testing.T) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// The simulation is worth what it finds. The first release had these faults.
func TestSimulationFindsTheFirstReleasesFaults(t *testing.T) {
	needFirstRelease(t)
	t.Parallel()
	for args, faults := range map[string][]string{
		"-seeds=3": {"panic: runtime error: slice bounds out of range", "hashOf"},
		"-seeds=3 -without=watch": {
			"a login that failed signed the browser out", "a request failed with nothing to blame",
			"a rotation signed the browser out", "a slow request's cookie replaced a good one",
		},
	} {
		cmd := goCommand("test", append([]string{"-vet=off", "./internal/simulation"}, strings.Fields(args)...)...)
		cmd.Env = append(cmd.Env, "SOJOURN_SEED=1")
		out, _ := cmd.CombinedOutput()
		for _, fault := range faults {
			if !bytes.Contains(out, []byte(fault)) {
				t.Errorf("with %s it did not find %q, but:\n%.2000s", args, fault, out)
			}
		}
	}
}
