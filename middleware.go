package sojourn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"reflect"

	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

// Handler is the middleware: it gives next a session through [Manager.Session],
// and saves it before the response's header leaves. A request that never asks
// for its session costs no call to the store.
//
// If the session cannot be loaded or saved, [Options.ErrorHandler] answers and
// next's response is dropped, unless that is a 503 already.
//
// If next panics, its pending changes are dropped, and the panic goes on. If it had
// called [Session.Login], the header of a 500 with the new token leaves first.
func (m *Manager) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(next, w, r) })
}

func (m *Manager) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	if m.request(r.Context()) != nil {
		next.ServeHTTP(w, r)
		return
	}
	rq := m.newRequest(w, r)
	if m.opts.Prefetch {
		rq.state.Prefetch(rq)
	}
	returned := false
	defer func() {
		if !returned {
			rq.writer.abort()
		}
		rq.state.End()
		rq.copyBack()
	}()
	next.ServeHTTP(&rq.writer, &rq.inner)
	rq.writer.finish()
	returned = true
}

// Session returns the session of the request that ctx belongs to, loading it on
// the first call. If the request has none, it is empty, and is stored only once
// something is put in it.
//
// After an error the handler can just return: the middleware answers. For that reason
// Session panics if the request has not gone through [Manager.Handler]: nothing would
// answer, and the client would get an empty 200.
func (m *Manager) Session(ctx context.Context) (*Session, error) {
	switch v := ctx.Value(m).(type) {
	case *request:
		return v.load(ctx)
	case inHook:
		return nil, errors.New("sojourn: the context of a hook or a listener has no session")
	}
	panic("sojourn: Manager.Session was given a context that has not come through this Manager's Handler: wrap the route in m.Handler, and pass the request's context")
}

// Peek returns the session of the request that ctx belongs to if that has been loaded,
// and otherwise nil. It takes any context, and never calls the store, so it suits a
// logger.
func (m *Manager) Peek(ctx context.Context) *Session {
	if rq := m.request(ctx); rq != nil && rq.state.Loaded() {
		return &rq.session
	}
	return nil
}

// A context's value under a Manager is its *request, or inHook.
func (m *Manager) request(ctx context.Context) *request {
	rq, _ := ctx.Value(m).(*request)
	return rq
}

type inHook struct{}

// hookContext hides the request's session from a hook, which may run under that
// session's lock: asking for it is then an error, and not a deadlock.
func (m *Manager) hookContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, m, inHook{})
}

// request is the middleware's state for one request, its context, and its
// [session.Transport]. It holds all that the handler is given, so that is one allocation.
type request struct {
	context.Context
	m     *Manager
	outer *http.Request

	inner   http.Request
	body    body
	writer  responseWriter
	session Session
	state   session.Request
}

func (m *Manager) newRequest(w http.ResponseWriter, r *http.Request) *request {
	rq := &request{Context: r.Context(), m: m, outer: r}
	rq.session.m, rq.session.current = m, true
	rq.state.Start(&m.service, &rq.session.handle, rq)
	rq.writer.start(w, rq)
	rq.inner = *r.WithContext(rq)
	if r.Body != nil && r.Body != http.NoBody {
		rq.inner.Body = rq.body.wrap(r.Body, rq)
	}
	return rq
}

// copyBack makes up for the handler's having had a copy of the request.
func (rq *request) copyBack() {
	// Outer middleware reads the route that a ServeMux has matched.
	if rq.inner.Pattern != rq.outer.Pattern {
		rq.outer.Pattern = rq.inner.Pattern
	}
	// The server removes the uploads of its own Request only.
	if form := rq.inner.MultipartForm; form != nil && form != rq.outer.MultipartForm {
		rq.m.db.Report(rq, form.RemoveAll())
	}
}

func (rq *request) load(ctx context.Context) (*Session, error) {
	if err := rq.state.Load(ctx); err != nil {
		return nil, err
	}
	return &rq.session, nil
}

func (rq *request) Value(key any) any {
	switch key {
	case any(rq.m):
		return rq
	case priority.Key{}:
		// Whether a request logs out is not known until it has loaded its session.
		if method := rq.outer.Method; method != http.MethodGet && method != http.MethodHead {
			return priority.Change
		}
		return priority.Normal
	}
	return rq.Context.Value(key)
}

// String keeps the request's headers out of a printed context.
func (rq *request) String() string { return "sojourn.Request" }

func (rq *request) Tokens(dst []record.Token) []record.Token {
	return rq.m.opts.tokens(dst, rq.outer.Header)
}

func (rq *request) Passive() bool { return rq.m.opts.Passive != nil && rq.m.opts.Passive(rq.outer) }

func (rq *request) Client() (addr, agent string) {
	addr = rq.outer.RemoteAddr
	if find := rq.m.opts.ClientAddr; find != nil {
		addr = find(rq.outer)
	} else if host, _, err := net.SplitHostPort(addr); err == nil {
		addr = host
	}
	return addr, rq.outer.UserAgent()
}

// body is a request's body, whose arrival counts as use of the session.
type body struct {
	io.ReadCloser
	rq *request
}

var limitedBody = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

func (b *body) wrap(under io.ReadCloser, rq *request) io.ReadCloser {
	b.ReadCloser, b.rq = under, rq
	if reflect.TypeOf(under) == limitedBody {
		// ParseForm puts a limit of its own on a body of any other type.
		return http.MaxBytesReader(nil, b, math.MaxInt64)
	}
	return b
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.rq.state.KeepAlive(b.rq)
	}
	return n, err
}

// Format keeps the request's headers out of a printed body.
func (b *body) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "sojourn.Body") }
