package integration_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/httpheader"

	. "github.com/sojourn/sojourn"
)

// route is a cached handler that numbers its responses.
type route struct {
	http.Handler
	runs atomic.Int64
}

func (p *process) route(o *ResponseCache, fn func(exchange)) *route {
	rt := new(route)
	rt.Handler = p.CacheResponses(p.handler(func(x exchange) {
		n := rt.runs.Add(1)
		if fn != nil {
			fn(x)
		}
		_, _ = fmt.Fprint(x.w, x.s.User(), " #", n)
	}), o)
	return rt
}

// ownCache is an application's own cache, which ignores lifetimes.
func ownCache() *ResponseCache {
	var all sync.Map
	return &ResponseCache{
		Get: func(_ context.Context, key string) ([]byte, bool, error) {
			v, ok := all.Load(key)
			b, _ := v.([]byte)
			return b, ok, nil
		},
		Set: func(_ context.Context, key string, b []byte, _ time.Duration) error { all.Store(key, b); return nil },
	}
}

func TestResponseCacheIsPerSessionAndUser(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, o := range []*ResponseCache{nil, ownCache()} {
			here, there := a.route(o, func(x exchange) {
				x.w.Header()["X-Page"] = []string{"a", "b"}
				x.w.Header().Set("Set-Cookie", "seen=1")
			}), b.route(o, nil)
			s := a.saved()
			equal(t, "first cookies", ask(here, visit(s.Token())).cookies(), []string{"seen=1"})
			res := ask(there, visit(s.Token()))
			equal(t, "replay", []any{res.body, res.header["X-Page"], res.header["Vary"], len(res.cookies()), there.runs.Load()},
				[]any{" #1", []string{"a", "b"}, []string{"Cookie"}, 0, int64(0)})

			body := func(token string) string { return ask(here, visit(token)).body }
			old := s.Token()
			check(s.Login(bg, "user-1"))
			equal(t, "after a login", body(s.Token())+body(s.Token()), "user-1 #2user-1 #2")
			equal(t, "the old token", body(old), " #3")
			equal(t, "another user", body(a.loggedIn("user-2").Token()), "user-2 #4")
			equal(t, "no session", body("")+body(""), " #5 #6")
			b.serve(visit(s.Token()), func(x exchange) { check(x.s.ClearCache(x.ctx)) })
			equal(t, "after ClearCache", body(s.Token())+body(s.Token()), "user-1 #7user-1 #7")
			must(b.Revoke(bg, s.ID()))
			equal(t, "after the end", body(s.Token()), " #8")
		}
	})
}

func TestResponseCacheKeys(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		rt := p.route(nil, func(x exchange) { x.w.Header().Set("Vary", "accept-language, X-Theme") })
		for range 2 {
			for i, line := range []string{
				"GET https://a.example/p", "HEAD https://a.example/p", "GET https://b.example/p", "GET http://a.example/p",
				"GET https://a.example/p?q=1", "GET https://a.example/p?q=2", "GET https://a.example/p/x", "GET https://a.example/p%2Fx",
				"GET https://a.example/p Accept-Language de", "GET https://a.example/p Accept-Language fr", "GET https://a.example/p X-Theme de",
			} {
				words := strings.Fields(line)
				r := httptest.NewRequest(words[0], words[1], nil)
				if r.Header = visit(token).Header; len(words) > 2 {
					r.Header.Set(words[2], words[3])
				}
				equal(t, line, ask(rt, r).body, fmt.Sprint(" #", i+1))
			}
		}
	})
}

func TestResponsesThatAreNotKept(t *testing.T) {
	header := func(name, value string) func(exchange) { return func(x exchange) { x.w.Header().Set(name, value) } }
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for name, fn := range map[string]func(exchange){
			"201":            func(x exchange) { x.w.WriteHeader(201) },
			"500":            func(x exchange) { x.w.WriteHeader(500) },
			"no-store":       header("Cache-Control", "private, No-Store"),
			"no-cache":       header("Cache-Control", "no-cache"),
			"max-age=0":      header("Cache-Control", "max-age=0"),
			"Vary: *":        header("Vary", "*"),
			"events":         header("Content-Type", "text/event-stream"),
			"trailer":        header("Trailer", "X-Sum"),
			"cut short":      header("Content-Length", "100"),
			"flushed":        func(x exchange) { x.w.(http.Flusher).Flush() },
			"oversized":      func(x exchange) { must(x.w.Write(make([]byte, 256<<10))) },
			"changes a key":  paint("blue"),
			"changes by Ref": func(x exchange) { *must(counter.Ref(x.s))++ },
			"shows a flash":  func(x exchange) { check(notices.Add(x.s, "hi")); must(notices.Take(x.ctx, x.s)) },
			"clears":         func(x exchange) { check(x.s.ClearCache(x.ctx)) },
		} {
			rt, token := p.route(nil, fn), p.saved().Token()
			ask(rt, visit(token))
			equal(t, name+": the second response is new and whole", strings.HasSuffix(ask(rt, visit(token)).body, " #2"), true)
		}

		rt, token := p.route(nil, nil), p.saved().Token()
		post := visit(token)
		post.Method = http.MethodPost
		for i, r := range []*http.Request{
			post, post, withHeader(visit(token), "Cache-Control", "no-store"), visit(token),
			withHeader(visit(token), "Range", "bytes=0-1"), withHeader(visit(token), "Cache-Control", "no-cache"),
		} {
			equal(t, "response", ask(rt, r).body, fmt.Sprint(" #", i+1))
		}

		res := p.serve(visit(token), func(x exchange) { paint("blue")(x); rt.ServeHTTP(x.w, x.r) })
		equal(t, "response after an outer handler's change", res.body, " #7")

		rt, token = p.route(nil, func(x exchange) { must(io.WriteString(x.w, "half")); panic(http.ErrAbortHandler) }), p.saved().Token()
		for range 2 {
			func() {
				defer func() { equal(t, "panic", recover(), any(http.ErrAbortHandler)) }()
				ask(rt, visit(token))
			}()
		}
	})
}

func TestResponseCacheExpires(t *testing.T) {
	for directive, ttl := range map[string]time.Duration{"private": time.Minute, "max-age=5": 5 * time.Second, "max-age=600": time.Minute} {
		for _, o := range []*ResponseCache{nil, ownCache()} {
			timed(t, func(t *testing.T, at site) {
				p := at.start(Options{})
				rt, token := p.route(o, func(x exchange) { x.w.Header().Set("Cache-Control", directive) }), p.saved().Token()
				ask(rt, visit(token))
				pass(ttl - ms)
				equal(t, directive+" just before", ask(rt, visit(token)).body, " #1")
				pass(ms)
				equal(t, directive, ask(rt, visit(token)).body, " #2")
			})
		}
	}
}

func TestResponseCachePassesStreamsThrough(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		heard := make(chan struct{})
		srv := listen(t, major, p.route(nil, func(x exchange) {
			check(http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(time.Hour)))
			equal(t, "CloseNotify reaches the server", httpheader.CloseNotify(x.w) != nil, true)
			check(http.NewResponseController(x.w).Flush())
			<-heard
		}))
		token := p.saved().Token()
		for _, want := range []string{" #1", " #2"} {
			equal(t, "body", srv.get(token, func(answer) { heard <- struct{}{} }).body, want)
		}
	})
}

func TestHijackedResponseIsNotKept(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		h, done := p.CacheResponses(p.handler(func(x exchange) {
			conn, _, err := http.NewResponseController(x.w).Hijack()
			defer must(conn, err).Close()
			must(io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nraw"))
		}), nil), make(chan struct{})
		srv := listen(t, 1, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { defer close(done); h.ServeHTTP(w, r) }))
		equal(t, "body", srv.get(p.saved().Token(), nil).body, "raw")
		<-done
		equal(t, "records", p.cached(), 0)
	})
}

func TestResponseRenderedBeforeAClearIsNotKept(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, o := range []*ResponseCache{nil, ownCache()} {
			token := a.saved().Token()
			ask(a.route(o, func(exchange) { check(b.load(token).ClearCache(bg)) }), visit(token))
			later := a.route(o, nil)
			ask(later, visit(token))
			equal(t, "runs", later.runs.Load(), 1)
		}
	})
}

func TestHandlerAnswersWhateverBefallsTheResponseCache(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		eachGap(func(n int) bool {
			token := a.saved().Token()
			return a.interleave(n,
				func() {
					equal(t, fmt.Sprint("body with a logout at call ", n), ask(a.route(nil, nil), visit(token)).body, " #1")
				},
				func() { must(b.Invalidate(bg, token)) })
		})

		token := a.saved().Token()
		a.around(failWrites(errOutage))
		equal(t, "body while the store refuses writes", ask(a.route(nil, nil), visit(token)).body, " #1")
		a.wantReport(errOutage)
		a.around(nil)

		broken := ownCache()
		broken.Get = func(context.Context, string) ([]byte, bool, error) { return []byte("junk"), true, nil }
		equal(t, "body with junk in the cache", ask(a.route(broken, nil), visit(token)).body, " #1")
		a.wantReport(ErrCorrupt)

		a.around(refuseAll)
		equal(t, "status with no session to be had", ask(a.route(nil, nil), visit(token)).status, http.StatusServiceUnavailable)
		a.wantReport(errOutage)
	})
}

func TestBadResponseCachePanics(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for _, o := range []*ResponseCache{{TTL: 60}, {MaxBody: -1}, {Get: ownCache().Get}} {
			func() {
				defer func() {
					equal(t, "the panic names the option", strings.Contains(fmt.Sprint(recover()), "ResponseCache"), true)
				}()
				p.route(o, nil)
			}()
		}
	})
}
