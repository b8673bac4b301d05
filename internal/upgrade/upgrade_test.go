//go:build unix

package upgrade

import (
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
)

func startCurrent(t *testing.T, dsn, cookie string) (url string) {
	app := must[*App](t)(Open(dsn, cookie))
	server := httptest.NewServer(app)
	t.Cleanup(func() {
		server.Close()
		_ = app.Close()
	})
	return server.URL
}

// browser keeps its cookie for every server.
type browser struct {
	t      *testing.T
	cookie *http.Cookie
}

func (b *browser) get(server, path string) string {
	b.t.Helper()
	r := must[*http.Request](b.t)(http.NewRequest(http.MethodGet, server+"/"+path, nil))
	if b.cookie != nil {
		r.AddCookie(b.cookie)
	}
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		b.t.Fatal(err)
	}
	defer res.Body.Close()
	body := string(must[[]byte](b.t)(io.ReadAll(res.Body)))
	if res.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %s: %s", path, res.Status, body)
	}
	for _, c := range res.Cookies() {
		b.cookie = c
	}
	return body
}

func (b *browser) want(server, path, want string) {
	b.t.Helper()
	if got := b.get(server, path); got != want {
		b.t.Errorf("%s: got %q, want %q", path, got, want)
	}
}

var prefixParameter = regexp.MustCompile(`prefix=[^&]*&`)

// inEachNamespace runs a test on every backend that outlasts a process: under the default
// cookie, and under a named one with the DSN's prefix and with its own.
func inEachNamespace(t *testing.T, test func(t *testing.T, target, dsn, cookie string)) {
	needFirstRelease(t)
	for _, target := range testserver.Targets() {
		if target.Name == "memory" {
			continue
		}
		t.Run(target.Name, func(t *testing.T) {
			t.Parallel()
			test(t, target.Name, target.DSN(t), "")
			test(t, target.Name, target.DSN(t), "admin")
			test(t, target.Name, prefixParameter.ReplaceAllString(target.DSN(t), ""), "c"+rand.Text())
		})
	}
}

func TestUpgrade(t *testing.T) {
	inEachNamespace(t, func(t *testing.T, target, dsn, cookie string) {
		released, stop := startReleased(t, dsn, cookie)
		visitor, member, rotated, gone := &browser{t: t}, &browser{t: t}, &browser{t: t}, &browser{t: t}
		for b, paths := range map[*browser]string{
			visitor: "set?-18 flash?one flash?two put?home",
			member:  "add login?user-1 remember put?account",
			rotated: "login?user-1 add",
			gone:    "login?user-2 logout",
		} {
			for path := range strings.FieldsSeq(paths) {
				b.get(released, path)
			}
		}
		inGrace := *rotated
		rotated.get(released, "rotate")
		if target == "bolt" {
			stop() // The file serves one process at a time.
		}

		current := startCurrent(t, dsn, cookie)
		visitor.want(current, "show", " -18 [counter]")
		visitor.want(current, "notices", "[one two]")
		visitor.want(current, "get", "home")
		visitor.want(current, "devices?user-1", "2")
		member.want(current, "show", "user-1 1 [counter]")
		member.want(current, "get", "account")
		inGrace.want(current, "show", "user-1 1 [counter]")
		rotated.want(current, "add", "2")
		visitor.want(current, "revoke?user-1", "2")
		member.want(current, "show", " 0 []")
		visitor.want(current, "cleanup", "[user-1:revoked user-1:revoked user-2:logout]")
		if target != "bolt" {
			rollOut(t, []string{released, current})
		}
	})
}

// rollOut has a browser's requests go to either release at random.
func rollOut(t *testing.T, servers []string) {
	dice := mathrand.New(mathrand.NewPCG(1, 2))
	b, n := &browser{t: t}, 1
	b.get(servers[1], "add")
	b.get(servers[1], "login?user-3")
	for range 40 {
		op := []string{"add", "login?user-3", "rotate", "rotate", "remember", "put?page"}[dice.IntN(6)]
		if op == "add" {
			n++
		}
		before := *b
		b.get(servers[dice.IntN(2)], op)
		for _, server := range servers {
			if op == "rotate" {
				lost := before
				lost.want(server, "show", fmt.Sprintf("user-3 %d [counter]", n))
			}
			b.want(server, "show", fmt.Sprintf("user-3 %d [counter]", n))
		}
	}
	b.get(servers[1], "set?-18")
	b.want(servers[0], "show", "user-3 -18 [counter]")

	// Each release ends what the other has started.
	for i, server := range servers {
		other, second := servers[1-i], &browser{t: t}
		b.get(server, "login?user-4")
		second.get(server, "login?user-4")
		b.want(other, "devices?user-4", "2")
		held := *second
		second.get(other, "logout")
		held.want(server, "show", " 0 []")
		second.want(other, "revoke?user-4", "1")
		b.want(server, "show", " 0 []")
	}
}
