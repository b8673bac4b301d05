package sojourn

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sojourn/sojourn/internal/httpcache"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/session"
)

// ResponseCache configures [Manager.CacheResponses].
type ResponseCache struct {
	// TTL is how long a response is kept, unless its max-age or Expires says less;
	// a minute by default.
	TTL time.Duration
	// MaxBody is the largest body to keep; 256 KiB by default. The session's
	// cache takes no response over 510 KiB.
	MaxBody int
	// Get and Set, if both are given, hold the responses in place of the session's
	// cache. Keys are digests that are bound to one session, and hold no token.
	Get func(ctx context.Context, key string) (response []byte, ok bool, err error)
	Set func(ctx context.Context, key string, response []byte, ttl time.Duration) error
}

// CacheResponses returns a handler that answers from next's earlier responses to
// the same session, keyed by method, host, URL and the response's Vary.
//
// It keeps only complete 200 answers to GET and HEAD, for requests that have a
// stored session and leave it unchanged. It honours no-store, no-cache, max-age and
// Expires, adds Age, never replays Set-Cookie, and passes streams and large bodies
// through. A POST, PUT, PATCH or DELETE that succeeds through it drops the session's
// responses for that URL, and for the response's Location. A handler drops them all
// with [Session.ClearCache]. A failure of the cache goes to [Options.OnError], and
// next answers.
//
// It panics if opts is not valid; nil gives the defaults.
func (m *Manager) CacheResponses(next http.Handler, opts *ResponseCache) http.Handler {
	var o ResponseCache
	if opts != nil {
		o = *opts
	}
	o.TTL, o.MaxBody = cmp.Or(o.TTL, time.Minute), cmp.Or(o.MaxBody, 256<<10)
	if err := checkDuration("ResponseCache.TTL", o.TTL); err != nil {
		panic(err)
	}
	if (o.Get == nil) != (o.Set == nil) || o.MaxBody < 0 {
		panic("sojourn: ResponseCache needs both Get and Set or neither, and a MaxBody that is not negative")
	}
	c := &httpcache.Handler{
		Next: next, Session: m.requestHandle, DB: m.db, Entries: m.caches,
		TTL: millis.Of(o.TTL), MaxBody: o.MaxBody, TokenHeader: m.opts.responseHeader(),
	}
	if o.Get != nil {
		c.Entries = httpcache.Outside{Load: o.Get, Store: o.Set}
	}
	return m.Handler(c)
}

func (m *Manager) requestHandle(ctx context.Context) (*session.Handle, error) {
	s, err := m.Session(ctx)
	if err != nil {
		return nil, err
	}
	return &s.handle, nil
}
