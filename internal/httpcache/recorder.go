package httpcache

import (
	"bufio"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sojourn/sojourn/internal/httpheader"
)

// recorder passes a response through, and keeps a copy while it could be cached.
type recorder struct {
	http.ResponseWriter
	beforeHeader func(status int) // if set, called once, before the header is passed on

	outer       http.Header // what outer handlers had set, and will set again
	header      http.Header // as the handler sent it; nil until then
	body        []byte
	limit       int
	uncacheable bool
}

func newRecorder(w http.ResponseWriter, limit int) *recorder {
	return &recorder{ResponseWriter: w, outer: w.Header().Clone(), limit: limit}
}

func (r *recorder) begin(status int) {
	if r.header != nil || httpheader.Informational(status) {
		return
	}
	r.header = r.Header().Clone()
	if status != http.StatusOK || strings.HasPrefix(r.header.Get("Content-Type"), "text/event-stream") {
		r.giveUp()
	}
	if r.beforeHeader != nil {
		r.beforeHeader(status)
	}
}

func (r *recorder) giveUp() { r.uncacheable, r.body = true, nil }

func (r *recorder) WriteHeader(status int) {
	r.begin(status)
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(b []byte) (int, error) {
	r.begin(http.StatusOK)
	n, err := r.ResponseWriter.Write(b)
	if r.uncacheable || err != nil || len(r.body)+n > r.limit {
		r.giveUp()
	} else {
		r.body = append(r.body, b[:n]...)
	}
	return n, err
}

func (r *recorder) Flush() { _ = r.FlushError() }

func (r *recorder) FlushError() error {
	r.begin(http.StatusOK)
	r.giveUp()
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.giveUp()
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

func (r *recorder) CloseNotify() <-chan bool { return httpheader.CloseNotify(r.ResponseWriter) }

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// unreplayed are the headers that belong to one response or one connection.
var unreplayed = []string{"Set-Cookie", "Date", "Age", "Connection", "Keep-Alive", "Transfer-Encoding"}

// response returns what was recorded, or nil if it is not a complete 200.
func (r *recorder) response(method, tokenHeader string) *response {
	r.begin(http.StatusOK)
	length := r.header.Get("Content-Length")
	if r.uncacheable || r.header["Trailer"] != nil || length != "" && method != http.MethodHead && length != strconv.Itoa(len(r.body)) {
		return nil
	}
	for name := range r.Header() {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return nil
		}
	}
	out := &response{body: r.body}
	for name, values := range r.header {
		canonical := http.CanonicalHeaderKey(name)
		if !slices.Equal(values, r.outer[name]) && !slices.Contains(unreplayed, canonical) && canonical != tokenHeader {
			out.fields = append(out.fields, field{name, values})
		}
	}
	for name := range httpheader.Items(r.header["Vary"]) {
		out.vary = append(out.vary, http.CanonicalHeaderKey(name))
	}
	return out
}
