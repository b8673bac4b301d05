//go:build linux

package integration_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/sojourn/sojourn"
)

// allocated returns the bytes that fn allocates, which stands for its work on a
// machine of any speed.
func allocated(fn func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// capped reruns the test in a child process that may use 512 MiB more memory and
// a minute of processor time. It returns true in the child.
func capped(t *testing.T) bool {
	const mark = "SOJOURN_TEST_CAPPED"
	if os.Getenv(mark) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(os.Environ(), mark+"=1")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Errorf("under a memory cap: %v\n%.3000s", err, out)
		}
		return false
	}
	var pages uint64
	must(fmt.Sscan(strings.Fields(string(must(os.ReadFile("/proc/self/statm"))))[5], &pages))
	room := uint64(512 << 20)
	if raceDetector() {
		room *= 4 // for its shadow memory
	}
	size := pages*uint64(os.Getpagesize()) + room
	check(syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: size, Max: size}))
	check(syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: 60, Max: 60}))
	return true
}

type node struct{ Left, Right *node }

func chain(depth int) (n *node) {
	for range depth {
		n = &node{Left: n}
	}
	return n
}

// ringed can hold a cycle, which only JSON would leave to its method.
type ringed struct{ Next *ringed }

func (*ringed) MarshalJSON() ([]byte, error) { return []byte("0"), nil }

func TestLimitsAreRefusedQuickly(t *testing.T) {
	if !capped(t) {
		return
	}
	inMemory(t, func(t *testing.T, at site) {
		refused := func(name, want string, fn func() error) {
			t.Helper()
			atMost(t, "MiB allocated to refuse "+name, allocated(func() { wantText(t, fn(), want) })>>20, 40)
		}
		huge := strings.Repeat("x", 64<<20)
		loop, self, list := &node{}, map[string]any{}, []any{nil}
		loop.Right, self["self"], list[0] = loop, self, list
		var dag *node
		var anyDAG any
		for range 60 {
			dag, anyDAG = &node{dag, dag}, []any{anyDAG, anyDAG}
		}
		type line struct{ Note string }
		codecs := []Codec{CBOR, JSON}
		if raceDetector() {
			codecs = codecs[:1] // Both use one checker, whose walk is slow there.
		}
		for _, codec := range codecs {
			p := at.start(Options{Codec: codec})
			s := p.saved()
			for name, v := range map[string]any{"a cycle": loop, "a map in itself": self, "a slice in itself": list, "deep nesting": chain(100_000)} {
				refused(name, "500 levels", func() error { return Key[any]("v").Set(s, v) })
			}
			for name, v := range map[string]any{
				"a DAG": dag, "a DAG of interfaces": anyDAG, "a huge string": huge,
				"shared slices":  slices.Repeat([][][]int{slices.Repeat([][]int{make([]int, 4000)}, 4000)}, 4000),
				"shared strings": slices.Repeat([]line{{huge[:1<<18]}}, 100_000),
				"shared arrays":  slices.Repeat([]*[1 << 16]byte{{}}, 100_000),
			} {
				refused(name, ErrTooLarge.Error(), func() error { return Key[any]("v").Set(s, v) })
			}
			refused("a session", ErrTooLarge.Error(), func() error { return errOf(colour.Update(bg, s, func(c *string) error { *c = huge; return nil })) })
			refused("a flash message", ErrTooLarge.Error(), func() error { return notices.Add(s, huge) })
			refused("a cache entry", ErrTooLarge.Error(), func() error { return pages.Put(bg, s, "/", huge, 0) })
			refused("a user id", "512 bytes", func() error { return s.Login(bg, huge) })
			refused("a token", ErrNotFound.Error(), func() error { return errOf(p.Load(bg, huge)) })
			refused("a key's name", "512 KiB", func() error { check(Key[int](huge).Set(s, 1)); return s.Save(bg) })
			equal(t, "stored keys", p.load(s.Token()).Keys(), []string{"colour"})
		}
		ring := &ringed{}
		ring.Next = ring
		refused("a cycle behind MarshalJSON", "500 levels", func() error { return errOf(CBOR.Marshal(ring)) })

		p := at.start(Options{})
		var cookies strings.Builder
		for range 15_000 {
			cookies.WriteString(cookieName + "=" + newToken(newID()) + "; ")
		}
		r := withHeader(visit(), "Cookie", cookies.String())
		atMost(t, "KiB allocated for a MiB of cookies", allocated(func() {
			equal(t, "cost", p.cost(func() { p.serve(r, readOnly) }), cost{reads: 8})
		})>>10, 64)

		rt, token, chunk := new(route), p.saved().Token(), make([]byte, 1<<16)
		rt.Handler = p.CacheResponses(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 1 << 15 {
				must(w.Write(chunk))
			}
		}), nil)
		atMost(t, "MiB allocated to pass 2 GiB through the response cache", allocated(func() { rt.ServeHTTP(blank{http.Header{}}, visit(token)) })>>20, 4)
	})
}

func TestWorkGrowsWithTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		usual int
		job   func(p *process, n int) func()
	}{
		"setting and reading keys": {2000, func(p *process, n int) func() {
			return func() {
				s := p.NewSession()
				for i := range n {
					check(numbered(i).Set(s, i))
				}
				check(s.Save(bg))
				s = p.load(s.Token())
				for i := range n {
					must(numbered(i).Ref(s))
				}
				check(s.Save(bg))
			}
		}},
		"flash messages": {2000, func(p *process, n int) func() {
			return func() {
				s := p.NewSession()
				for range n {
					check(notices.Add(s, "hi"))
				}
				check(s.Save(bg))
				equal(t, "messages", len(must(notices.Take(bg, s))), n)
			}
		}},
		"listing and revoking a user": {60, func(p *process, n int) func() {
			for range n {
				p.loggedIn("user-1")
			}
			return func() { equal(t, "revoked", len(must(p.UserSessions(bg, "user-1"))), must(p.RevokeUser(bg, "user-1"))) }
		}},
		"revoking all of one user's": {60, func(p *process, n int) func() {
			for range n {
				p.loggedIn("user-1")
			}
			return func() { equal(t, "revoked", must(p.RevokeAll(bg)), n) }
		}},
		"delivering ends": {200, func(p *process, n int) func() {
			heard := hear(p)
			for range n {
				check(p.saved().Destroy(bg))
			}
			return func() { check(p.Cleanup(bg)); equal(t, "heard", len(heard.take()), n) }
		}},
	} {
		inMemory(t, func(t *testing.T, at site) {
			p := at.start(Options{})
			usual, large := allocated(c.job(p, c.usual)), allocated(c.job(p, 10*c.usual))
			atMost(t, name+": growth at ten times the size", large/usual, 25)
		})
	}
}
