package integration_test

import (
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func TestUntouchedSessionCostsNothing(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		pass(10 * time.Minute)
		equal(t, "cost", p.cost(func() {
			res := ask(p.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(204) })), visit(token))
			equal(t, "header", res.header, http.Header{})
		}), cost{})
	})
}

func TestNestedHandlersShareOneSession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		res := p.serve(visit(), func(x exchange) {
			check(shade.Set(x.s, "dark"))
			p.handler(paint("blue")).ServeHTTP(x.w, x.r)
		})
		equal(t, "keys", p.load(res.token()).Keys(), []string{"colour", "shade"})
	})
}

func TestTwoManagersOnOneRequest(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		shop, admin := at.start(Options{}), at.start(Options{Cookie: Cookie{Name: "admin"}})
		both := func(r *http.Request, fn func(shop, admin exchange)) answer {
			return shop.serve(r, func(outer exchange) {
				admin.handler(func(inner exchange) {
					equal(t, "the outer session is reachable inside", must(shop.Session(inner.ctx)) == outer.s, true)
					fn(outer, inner)
					inner.w.WriteHeader(http.StatusNoContent)
				}).ServeHTTP(outer.w, outer.r)
			})
		}
		res := both(visit(), func(shop, admin exchange) { logIn("user-1")(shop); logIn("admin-1")(admin) })
		equal(t, "Vary", res.header["Vary"], []string{"Cookie"})
		equal(t, "the shop's token opens the admin area", admin.opens(res.token()), false)

		r := visit(res.token())
		r.AddCookie(&http.Cookie{Name: "admin", Value: res.cookie("admin").Value})
		out := both(r, func(shop, admin exchange) {
			equal(t, "users", shop.s.User()+" "+admin.s.User(), "user-1 admin-1")
			logOut(admin)
		})
		equal(t, "cookies of the admin's logout", len(out.cookies()), 1)
		equal(t, "the shop's token opens", shop.opens(res.token()), true)
	})
}

func TestPrefetchOverlapsTheHandlersWork(t *testing.T) {
	for prefetch, want := range map[bool]time.Duration{false: 40 * ms, true: 20 * ms} {
		timed(t, func(t *testing.T, at site) {
			p := at.start(Options{Prefetch: prefetch})
			token := p.saved().Token()
			p.around(latency(20 * ms))
			start := time.Now()
			equal(t, "cost", p.cost(func() {
				ask(p.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					time.Sleep(20 * ms)
					equal(t, "colour", must(colour.Get(must(p.Session(r.Context())))), "red")
				})), visit(token))
			}), cost{reads: 1})
			equal(t, "time", time.Since(start), want)
		})
	}
}

func TestUnusedPrefetchHasNoEffect(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Prefetch: true})
		token := p.saved().Token()
		pass(10 * time.Minute)
		for _, fault := range []hook{nil, refuseAll, stallAll} {
			p.around(fault)
			equal(t, "cost", p.cost(func() {
				start := time.Now()
				equal(t, "answer", ask(p.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), visit(token)), answer{200, http.Header{}, ""})
				equal(t, "time", time.Since(start), 0)
				pass(time.Minute)
			}), cost{reads: 1})
		}
		equal(t, "cost with no cookie", p.cost(func() { p.serve(visit(), readOnly) }), cost{})
		equal(t, "status when it is used", p.serve(visit(token), readOnly).status, http.StatusServiceUnavailable)
		p.wantReport(context.DeadlineExceeded)
	})
}

// A logger may well add the session's user to each line.
func TestHooksThatAskForTheSessionDoNotDeadlock(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		var p *process
		calls := 0
		peek := func(ctx context.Context) {
			if s, err := p.Session(ctx); err == nil {
				s.User()
			}
			calls++
		}
		p = at.start(Options{
			OnError: func(ctx context.Context, _ error) { peek(ctx) },
			Trace:   Trace{Created: peek, Ended: func(ctx context.Context, _ Reason) { peek(ctx) }},
		})
		s := p.saved()
		p.plant(s.ID(), []byte("junk"))
		done := make(chan struct{})
		go func() {
			defer close(done)
			p.serve(visit(s.Token()), func(x exchange) { logIn("user-1")(x); logOut(x) })
		}()
		select {
		case <-done:
			equal(t, "calls", calls, 4)
		case <-time.After(time.Minute):
			t.Error("the request hangs")
		}
	})
}

func TestUploadsAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	inMemory(t, func(t *testing.T, at site) {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(io.WriteString(must(form.CreateFormFile("file", "a.txt")), "more than one byte"))
		check(form.Close())
		r := httptest.NewRequest(http.MethodPost, "/", &body)
		r.Header.Set("Content-Type", form.FormDataContentType())
		at.start(Options{}).serve(r, func(x exchange) {
			check(x.r.ParseMultipartForm(1))
			equal(t, "files during the request", len(must(os.ReadDir(dir))), 1)
		})
		equal(t, "files afterwards", len(must(os.ReadDir(dir))), 0)
	})
}

// blank is a ResponseWriter that allocates nothing.
type blank struct{ header http.Header }

func (b blank) Header() http.Header       { return b.header }
func (blank) WriteHeader(int)             {}
func (blank) Write(p []byte) (int, error) { return len(p), nil }

func TestAllocations(t *testing.T) {
	if raceDetector() {
		t.Skip("the race detector allocates")
	}
	inMemory(t, func(t *testing.T, at site) {
		m := must(Open(bg, at.dsn, nil))
		defer m.Close()
		s := m.NewSession()
		for i := range 8 {
			check(numbered(i).Set(s, i))
		}
		check(colour.Set(s, "a string of thirty-two bytes ..."))
		check(s.Login(bg, "user-1"))
		w, r := blank{http.Header{}}, visit(s.Token())
		allocations := func(h http.HandlerFunc) int {
			wrapped := m.Handler(h)
			return int(testing.AllocsPerRun(200, func() { clear(w.header); wrapped.ServeHTTP(w, r) }))
		}
		atMost(t, "allocations to leave the session alone", allocations(func(http.ResponseWriter, *http.Request) {}), 3)
		atMost(t, "allocations to read one string", allocations(func(_ http.ResponseWriter, r *http.Request) {
			if len(must(colour.Get(must(m.Session(r.Context()))))) != 32 {
				t.Error("the string was not read")
			}
		}), 10)
	})
}

func TestPeekNeverLoads(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		ask(p.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			equal(t, "cost", p.cost(func() { equal(t, "before the load", p.Peek(r.Context()), nil) }), cost{})
			s := must(p.Session(r.Context()))
			equal(t, "after it", p.Peek(r.Context()) == s, true)
		})), visit(p.saved().Token()))
	})
}

func TestOuterMiddlewareSeesTheRoute(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		a, b := at.start(Options{}), at.start(Options{Cookie: Cookie{Name: "admin"}})
		mux := http.NewServeMux()
		mux.HandleFunc("GET /items/{id}", func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("/panics", func(http.ResponseWriter, *http.Request) { panic("boom") })
		for path, want := range map[string]string{"/items/7": "GET /items/{id}", "/panics": "/panics", "/unknown": ""} {
			r := httptest.NewRequest(http.MethodGet, path, nil)
			panicOf(func() { ask(a.Handler(b.Handler(mux)), r) })
			equal(t, "Pattern", r.Pattern, want)
		}
	})
}

func TestStoresWrapperCanLogTheUser(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.loggedIn("user-1").Token()
		var logged collected[string]
		p.around(func(c call, do func() error) error {
			if s := p.Peek(c.ctx); s != nil {
				logged.add(s.User() + " " + s.ID())
			}
			return do()
		})
		p.serve(visit(token), paint("blue"))
		equal(t, "logged", logged.take(), []string{"user-1 " + token[:idSize]})
	})
}
