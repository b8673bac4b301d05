package sojourn

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/sojourn/sojourn/internal/codec"
	"github.com/sojourn/sojourn/internal/httpheader"
)

// responseWriter commits the session on every path by which a header can leave.
type responseWriter struct {
	http.ResponseWriter
	rq        *request
	inherited []field   // the headers of outer middleware, which an error response keeps
	err       error     // an error response has replaced the handler's
	vary      [1]string // room for the Vary header
}

type field struct {
	name   string
	values []string
}

func (w *responseWriter) start(under http.ResponseWriter, rq *request) {
	w.ResponseWriter, w.rq = under, rq
	if h := under.Header(); len(h) > 0 {
		w.inherited = make([]field, 0, len(h))
		for name, values := range h {
			w.inherited = append(w.inherited, field{name, values})
		}
	}
}

// commit saves the session and completes the header of a response with a status.
// If that fails it sends an error response, and returns the error.
func (w *responseWriter) commit(status int) error {
	rq := w.rq
	if rq.state.Committed() {
		return w.err
	}
	used, reply, err := rq.state.Commit(rq, status >= http.StatusBadRequest)
	if !used {
		return nil
	}
	if err != nil && status != http.StatusServiceUnavailable {
		w.err = err
		w.dropHandlersHeader()
	}
	rq.m.opts.vary(w.Header(), w.vary[:0])
	rq.m.opts.deliver(w.Header(), rq.outer.Header, reply)
	if w.err != nil {
		rq.m.answerError(w.ResponseWriter, &rq.inner, err)
	} else {
		rq.m.db.Report(rq, err)
	}
	return w.err
}

func (w *responseWriter) dropHandlersHeader() {
	h := w.Header()
	clear(h)
	for _, f := range w.inherited {
		h[f.name] = f.values
	}
	h.Set("Cache-Control", "no-store")
}

// finish saves what the handler changed after its header left, or all of it if
// the handler wrote nothing.
func (w *responseWriter) finish() {
	switch {
	case !w.rq.state.Committed():
		_ = w.commit(http.StatusOK) // It has answered any error.
	case w.err != nil:
		clear(w.Header()) // The handler's trailers are no part of the error.
	default:
		w.rq.state.Finish(w.rq)
	}
}

// abort follows a panic. What was stored has happened, so its cookie is left for whoever
// recovers. A login's cannot wait for that: if only the server recovers, it sends nothing.
func (w *responseWriter) abort() {
	reply := w.rq.state.Abort(w.rq)
	if reply.Urgent {
		w.dropHandlersHeader()
	}
	w.rq.m.opts.deliver(w.Header(), w.rq.outer.Header, reply)
	if reply.Urgent {
		w.ResponseWriter.WriteHeader(http.StatusInternalServerError)
		_ = http.NewResponseController(w.ResponseWriter).Flush() // There is no other way to send it.
	}
}

func (m *Manager) answerError(w http.ResponseWriter, r *http.Request, err error) {
	if m.opts.ErrorHandler != nil {
		m.opts.ErrorHandler(w, r, err)
		return
	}
	if errors.Is(err, ErrEnded) {
		http.Error(w, "The session has ended.", http.StatusConflict)
		return
	}
	m.report(r.Context(), err)
	status := http.StatusServiceUnavailable
	if errors.Is(err, ErrTooLarge) || errors.Is(err, codec.ErrEncode) {
		status = http.StatusInternalServerError
	} else {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, http.StatusText(status), status)
}

func (w *responseWriter) WriteHeader(status int) {
	if httpheader.Informational(status) && w.err == nil || w.commit(status) == nil {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *responseWriter) Write(b []byte) (int, error) {
	if err := w.commit(http.StatusOK); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(b)
}

func (w *responseWriter) WriteString(s string) (int, error) {
	if err := w.commit(http.StatusOK); err != nil {
		return 0, err
	}
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom keeps the server's sendfile path open.
func (w *responseWriter) ReadFrom(r io.Reader) (int64, error) {
	if err := w.commit(http.StatusOK); err != nil {
		return 0, err
	}
	return io.Copy(w.ResponseWriter, r)
}

func (w *responseWriter) Flush() { _ = w.FlushError() }

func (w *responseWriter) FlushError() error {
	if err := w.commit(http.StatusOK); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack leaves any cookie that is due in Header, for a handshake to send.
func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	sent, cookies := w.rq.state.Committed(), w.Header()["Set-Cookie"]
	if err := w.commit(http.StatusSwitchingProtocols); err != nil {
		return nil, nil, err
	}
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil && !sent {
		// Under HTTP/2, say. An ordinary response may follow, and commits afresh.
		w.rq.state.Uncommit()
		w.Header()["Set-Cookie"] = cookies
	}
	return conn, rw, err
}

// CloseNotify is here because gin's streams assert it.
func (w *responseWriter) CloseNotify() <-chan bool { return httpheader.CloseNotify(w.ResponseWriter) }

// Unwrap lets [http.ResponseController] set deadlines.
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Format keeps the response's headers out of a printed writer.
func (w *responseWriter) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, "sojourn.ResponseWriter")
}
