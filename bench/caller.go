package main

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"
)

// reply is valid until its caller's next request.
type reply struct {
	status    int
	body      []byte
	setCookie string // name=value, if the path gives a new token
}

// caller sends requests straight to a subject's handler, one at a time, and
// allocates nothing of its own.
type caller func(path, session, cookie string) reply

func (s subject) newCaller() (caller, context.CancelFunc) {
	// A server's requests can be cancelled, which costs some clients more.
	ctx, cancel := context.WithCancel(context.Background())
	if s.fiber != nil {
		return fiberCaller(s.fiber.Handler()), cancel
	}
	header := http.Header{sessionHeader: {""}, "Cookie": {""}}
	req := (&http.Request{Method: http.MethodGet, URL: new(url.URL), Host: "bench.example", Header: header}).WithContext(ctx)
	w := &sink{header: http.Header{}}
	return func(path, session, cookie string) reply {
		req.URL.Path, header[sessionHeader][0], header["Cookie"][0] = path, session, cookie
		clear(w.header)
		w.reply = reply{status: http.StatusOK, body: w.body[:0]}
		s.handler.ServeHTTP(w, req)
		if givesToken(path) {
			w.setCookie, _, _ = strings.Cut(w.header.Get("Set-Cookie"), ";")
		}
		return w.reply
	}, cancel
}

func givesToken(path string) bool { return path == pathNew || path == pathJoin || path == pathLogin }

// callers returns n callers, which last as long as the process.
func (s subject) callers(n int) []caller {
	all := make([]caller, n)
	for i := range all {
		all[i], _ = s.newCaller()
	}
	return all
}

// clients serves the subject over HTTP, and returns n callers with a connection each.
func (s subject) clients(r *rig, n int) []caller {
	addr, all := s.listen(r), make([]caller, n)
	for i := range all {
		conn := must(net.Dial("tcp", addr))
		r.closes(conn.Close)
		in, request, response := bufio.NewReader(conn), []byte(nil), new(fasthttp.Response)
		all[i] = func(path, session, cookie string) reply {
			request = request[:0]
			for _, part := range []string{"GET ", path, " HTTP/1.1\r\nHost: bench.example\r\n" + sessionHeader + ": ", session, "\r\nCookie: ", cookie, "\r\n\r\n"} {
				request = append(request, part...)
			}
			must(conn.Write(request))
			check(response.Read(in))
			return replyOf(response, path)
		}
	}
	return all
}

func replyOf(response *fasthttp.Response, path string) reply {
	r := reply{status: response.StatusCode(), body: response.Body()}
	if givesToken(path) {
		r.setCookie, _, _ = strings.Cut(string(response.Header.Peek("Set-Cookie")), ";")
	}
	return r
}

func fiberCaller(handler fasthttp.RequestHandler) caller {
	c := new(fasthttp.RequestCtx)
	c.Init(new(fasthttp.Request), nil, nil)
	return func(path, session, cookie string) reply {
		c.Request.Reset()
		c.Response.Reset()
		c.Request.SetRequestURI(path)
		c.Request.Header.Set(sessionHeader, session)
		c.Request.Header.Set("Cookie", cookie)
		handler(c)
		return replyOf(&c.Response, path)
	}
}

type sink struct {
	header http.Header
	reply
}

func (w *sink) Header() http.Header    { return w.header }
func (w *sink) WriteHeader(status int) { w.status = status }

func (w *sink) Write(b []byte) (int, error) {
	w.body = append(w.body, b...)
	return len(b), nil
}

func (w *sink) WriteString(s string) (int, error) {
	w.body = append(w.body, s...)
	return len(s), nil
}
