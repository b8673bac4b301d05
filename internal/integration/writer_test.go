package integration_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/httpheader"

	. "github.com/sojourn/sojourn"
)

// server is a real one, whose test fails if it logs anything.
type server struct{ *httptest.Server }

type failOnLog struct{ t *testing.T }

func (l failOnLog) Write(b []byte) (int, error) {
	l.t.Errorf("the server logged: %s", b)
	return len(b), nil
}

// listen serves h over HTTP/1.1 or HTTP/2.
func listen(t *testing.T, major int, h http.Handler) server {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(failOnLog{t}, "", 0)
	if s.EnableHTTP2 = major == 2; s.EnableHTTP2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	s.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t.Cleanup(s.Close)
	return server{s}
}

func (s server) request(ctx context.Context, token string) *http.Request {
	r := must(http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil))
	r.Header = visit(token).Header
	return r
}

// get calls midway, if set, between the response's header and its body.
func (s server) get(token string, midway func(answer)) answer {
	res, err := s.Client().Do(s.request(bg, token))
	check(err)
	defer res.Body.Close()
	if res.ProtoAtLeast(2, 0) != s.EnableHTTP2 {
		check(errors.New("the response came over " + res.Proto))
	}
	a := answer{status: res.StatusCode, header: res.Header}
	if midway != nil {
		midway(a)
	}
	a.body = string(must(io.ReadAll(res.Body)))
	return a
}

func overHTTP(t *testing.T, test func(t *testing.T, at site, major int)) {
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			inMemory(t, func(t *testing.T, at site) { test(t, at, major) })
		})
	}
}

// responses are the ways in which a handler's header can leave.
var responses = map[string]struct {
	status int
	send   func(exchange)
}{
	"nothing":     {200, func(exchange) {}},
	"Write":       {200, func(x exchange) { _, _ = x.w.Write([]byte("handler")) }},
	"WriteString": {200, func(x exchange) { _, _ = io.WriteString(x.w, "handler") }},
	"WriteHeader": {204, func(x exchange) { x.w.WriteHeader(204) }},
	"redirect":    {303, func(x exchange) { http.Redirect(x.w, x.r, "/handler", http.StatusSeeOther) }},
	"Flusher":     {200, func(x exchange) { x.w.(http.Flusher).Flush(); _, _ = io.WriteString(x.w, "handler") }},
	"controller":  {200, func(x exchange) { _ = http.NewResponseController(x.w).Flush() }},
	"io.Copy": {200, func(x exchange) {
		_, _ = io.Copy(x.w, io.LimitReader(strings.NewReader(strings.Repeat("handler", 9999)), 1<<20))
	}},
	"ServeContent": {200, func(x exchange) { http.ServeContent(x.w, x.r, "handler.txt", time.Now(), strings.NewReader("handler")) }},
	"103":          {201, func(x exchange) { x.w.WriteHeader(103); check(shade.Set(x.s, "dark")); x.w.WriteHeader(201) }},
}

func TestSaveEndsBeforeTheHeaderLeaves(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		a, b := at.pair(Options{})
		a.around(latency(4 * ms))
		for name, r := range responses {
			srv := listen(t, major, a.handler(func(x exchange) { paint("blue")(x); r.send(x) }))
			res := srv.get("", func(res answer) {
				s := b.load(res.token())
				equal(t, name+": colour", must(colour.Get(s)), "blue")
				equal(t, name+": a change after the 103 is stored", shade.Has(s), name == "103")
			})
			equal(t, name+": status", res.status, r.status)
		}
	})
}

func TestFailedSaveSendsOneCleanError(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		token := p.saved().Token()
		p.around(failWrites(errOutage))
		for name, r := range responses {
			inner := p.handler(func(x exchange) {
				paint("blue")(x)
				x.w.Header().Set("Set-Cookie", "handler=1")
				x.w.Header().Set("Content-Encoding", "handler")
				x.w.Header().Set("Cache-Control", "public, handler")
				r.send(x)
			})
			res := listen(t, major, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("X-Request-Id", "7")
				inner.ServeHTTP(w, r)
			})).get(token, nil)
			equal(t, name+": status and body", fmt.Sprint(res.status, " ", res.body), "503 Service Unavailable\n")
			equal(t, name+": the handler's headers were sent", strings.Contains(fmt.Sprint(res.header), "handler"), false)
			equal(t, name+": an outer header", res.header.Get("X-Request-Id"), "7")
			equal(t, name+": Cache-Control", res.header.Get("Cache-Control"), "no-store")
			p.wantReport(errOutage)
		}
	})
}

func TestServerSentEvents(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		heard := make(chan struct{})
		res := listen(t, major, p.handler(func(x exchange) {
			control := http.NewResponseController(x.w)
			check(control.SetWriteDeadline(time.Now().Add(time.Hour)))
			check(control.SetReadDeadline(time.Now().Add(time.Hour)))
			check(control.EnableFullDuplex())
			equal(t, "CloseNotify reaches the server", httpheader.CloseNotify(x.w) != nil, true)
			paint("blue")(x)
			must(io.WriteString(x.w, "data: 1\n\n"))
			check(control.Flush())
			<-heard
			check(shade.Set(x.s, "late"))
			must(io.WriteString(x.w, "data: 2\n\n"))
		})).get("", func(answer) { close(heard) })
		equal(t, "body", res.body, "data: 1\n\ndata: 2\n\n")
		equal(t, "keys", p.load(res.token()).Keys(), []string{"colour", "shade"})
	})
}

func TestHijack(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		done := make(chan struct{})
		h := p.handler(func(x exchange) {
			paint("blue")(x)
			conn, rw, err := x.w.(http.Hijacker).Hijack()
			check(shade.Set(x.s, "late"))
			if major == 2 {
				wantErr(t, "Hijack", err, http.ErrNotSupported)
				rotate(x)
				return
			}
			check(err)
			defer conn.Close()
			must(rw.WriteString("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n"))
			check(x.w.Header().Write(rw))
			must(rw.WriteString("\r\n"))
			check(rw.Flush())
			must(io.WriteString(conn, must(rw.ReadString('\n'))))
		})
		srv := listen(t, major, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { defer close(done); h.ServeHTTP(w, r) }))
		res, err := srv.Client().Do(srv.request(bg, ""))
		check(err)
		defer res.Body.Close()
		token := answer{header: res.Header}.token()
		if major == 1 {
			equal(t, "colour at the handshake", must(colour.Get(p.load(token))), "blue")
			must(io.WriteString(res.Body.(io.Writer), "ping\n"))
			equal(t, "echo", must(bufio.NewReader(res.Body).ReadString('\n')), "ping\n")
		}
		<-done
		equal(t, "keys", p.load(token).Keys(), []string{"colour", "shade"})
	})
}

func TestPanicTravelsOn(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		panicking := func(token string, fn func(exchange)) answer {
			h := p.handler(func(x exchange) { fn(x); paint("blue")(x); panic("boom") })
			return listen(t, major, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() { http.Error(w, fmt.Sprint(recover()), 500) }()
				h.ServeHTTP(w, r)
			})).get(token, nil)
		}
		token := p.saved().Token()
		res := panicking(token, readOnly)
		equal(t, "body", res.body, "boom\n")
		equal(t, "cookies", res.cookies(), nil)
		equal(t, "colour", must(colour.Get(p.load(token))), "red")

		equal(t, "Max-Age after Destroy", panicking(token, logOut).cookie(cookieName).MaxAge, -1)
		equal(t, "records", len(p.records()), 0)
	})
}

func TestWorkCompletesAfterTheClientHasGone(t *testing.T) {
	overHTTP(t, func(t *testing.T, at site, major int) {
		p := at.start(Options{})
		abandon := func(token string, fn func(exchange)) {
			ctx, leave := context.WithCancel(bg)
			defer leave()
			done := make(chan struct{})
			h := p.handler(func(x exchange) { leave(); <-x.ctx.Done(); fn(x) })
			srv := listen(t, major, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { defer close(done); h.ServeHTTP(w, r) }))
			if res, err := srv.Client().Do(srv.request(ctx, token)); err == nil {
				check(res.Body.Close())
			}
			<-done
		}
		token := p.saved().Token()
		p.around(func(c call, do func() error) error {
			if _, ok := c.ctx.Deadline(); !ok && c.writes() {
				t.Errorf("%s has no timeout", c.op)
			}
			return do()
		})
		abandon(token, func(x exchange) { must(counter.Update(x.ctx, x.s, increment)); check(shade.Set(x.s, "dark")) })
		equal(t, "keys", p.load(token).Keys(), []string{"colour", "counter", "shade"})
		abandon(token, logOut)
		equal(t, "opens", p.opens(token), false)
	})
}
