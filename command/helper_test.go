package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sojourn/sojourn"
	_ "github.com/sojourn/sojourn/backends/all"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// asCommand makes the test binary run as the command, for tests that need a process.
const asCommand = "SOJOURN_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		Main()
	}
	for _, name := range []string{dsnVar, destinationVar, keysVar, "REDIS_PORT_6379_TCP_ADDR", "REDIS_PORT_6379_TCP_PORT"} {
		if err := os.Unsetenv(name); err != nil {
			panic(err)
		}
	}
	testserver.Main(m)
}

// hostile would retitle, clear and reorder a terminal.
const hostile = "\x1b]0;x\a\x1b[2J\r\n\u009b1m\x7f\u202e\u2066"

const absentID = "4ZQ2JX7RLKD3WTM6YBHN5VCFAE"

type output struct {
	t        testing.TB
	out, err string
}

// cli runs a command line, and checks its exit code and that its output is fit
// for a terminal.
func cli(t testing.TB, code int, args ...string) output {
	t.Helper()
	return cliWith(t, func(*console) {}, code, args...)
}

func cliWith(t testing.TB, adjust func(*console), code int, args ...string) output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	c := newConsole(strings.NewReader(""), &stdout, &stderr)
	adjust(c)
	got := run(t.Context(), args, c)
	o := output{t, stdout.String(), stderr.String()}
	if got != code {
		t.Fatalf("%q: exit code %d; want %d\n%s%s", args, got, code, o.out, o.err)
	}
	unsafe := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf) }
	if all := o.out + o.err; !c.errTerminal && (!utf8.ValidString(all) || strings.ContainsFunc(all, unsafe)) {
		t.Errorf("%q: unsafe output %q", args, all)
	}
	return o
}

// has checks for texts, taking any run of spaces for one.
func (o output) has(texts ...string) output {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(o.out+o.err), " "), text) {
			o.t.Errorf("no %q in:\n%s%s", text, o.out, o.err)
		}
	}
	return o
}

func (o output) lacks(text string) output {
	o.t.Helper()
	if strings.Contains(o.out+o.err, text) {
		o.t.Errorf("%q is in:\n%s%s", text, o.out, o.err)
	}
	return o
}

// objects decodes the output as JSON, an object to a line.
func objects[T any](o output) (all []T) {
	o.t.Helper()
	for line := range strings.Lines(o.out) {
		var v T
		must(o.t, json.Unmarshal([]byte(line), &v))
		all = append(all, v)
	}
	return all
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dsnOf returns an empty namespace on one of the shared targets.
func dsnOf(t testing.TB, name string) string {
	t.Helper()
	for _, target := range testserver.Targets() {
		if target.Name == name {
			return target.DSN(t)
		}
	}
	t.Skipf("%s is not among the targets", name)
	return ""
}

// held keeps a new memory store alive through a test.
func held(t testing.TB) (string, store.Store) {
	dsn := fmt.Sprint("memory://m", store.NewVersion())
	return dsn, rawStore(t, dsn)
}

func rawStore(t testing.TB, dsn string) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), dsn)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// application opens a store as an application would, without a cleaner.
func application(t testing.TB, dsn string, opts sojourn.Options) *sojourn.Manager {
	t.Helper()
	opts.CleanupInterval = sojourn.Never
	m, err := sojourn.Open(t.Context(), dsn, &opts)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// visit stores a session, with a user unless that is empty.
func visit(t testing.TB, m *sojourn.Manager, user string, values map[string]any) *sojourn.Session {
	t.Helper()
	s := m.NewSession()
	for name, v := range values {
		must(t, sojourn.Key[any](name).Set(s, v))
	}
	if user != "" {
		must(t, s.Login(t.Context(), user))
	}
	must(t, s.Save(t.Context()))
	return s
}

func alive(t testing.TB, m *sojourn.Manager, s *sojourn.Session) bool {
	t.Helper()
	_, err := m.Load(t.Context(), s.Token())
	if exitCode(err) != exitNotFound {
		must(t, err)
	}
	return err == nil
}

// unchanged returns a check that no record of s has been written since.
func unchanged(t testing.TB, s store.Store) func() {
	versions := func() map[string]store.Version {
		all := map[string]store.Version{}
		for r, err := range s.Scan(t.Context(), "") {
			must(t, err)
			all[r.Key] = r.Version
		}
		return all
	}
	before := versions()
	return func() {
		t.Helper()
		if after := versions(); !maps.Equal(before, after) {
			t.Errorf("the store changed from %v to %v", before, after)
		}
	}
}

// ends delivers the pending ends to a listener, and returns their reasons by id.
func ends(t testing.TB, dsn string, opts sojourn.Options) map[string]sojourn.Reason {
	t.Helper()
	var mu sync.Mutex
	heard := map[string]sojourn.Reason{}
	m := application(t, dsn, opts)
	m.OnEnd(func(_ context.Context, e sojourn.Ended) error {
		mu.Lock()
		defer mu.Unlock()
		heard[e.Session.ID()] = e.Reason
		return nil
	})
	must(t, m.Cleanup(t.Context()))
	return heard
}

// syncBuffer is output that a test reads while the command runs.
type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}
