// Package httpcache answers a session's requests from its earlier responses, as a
// private cache of RFC 9111 does.
package httpcache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Handler is the cache in front of Next.
type Handler struct {
	Next    http.Handler
	Session func(context.Context) (*session.Handle, error)
	DB      *table.DB
	Entries Entries

	TTL         int64 // in milliseconds; 0: as long as the session
	MaxBody     int
	TokenHeader string // the response header that may carry a token
}

// Entries is where responses are kept.
type Entries interface {
	Get(ctx context.Context, scope record.CacheScope, name string) ([]byte, error)
	Put(ctx context.Context, scope record.CacheScope, name string, data []byte, ttl int64) (current bool, err error)
}

func (c *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	safe := reads || r.Method == http.MethodOptions || r.Method == http.MethodTrace
	asked := parseCacheControl(r.Header)
	if safe && (!reads || asked.noStore || r.Header["Range"] != nil || r.Header["Upgrade"] != nil) {
		c.Next.ServeHTTP(w, r)
		return
	}
	s, err := c.Session(r.Context())
	switch {
	case err != nil:
		// The middleware answers.
	case reads:
		c.serveRead(w, r, s, asked)
	default:
		c.serveChange(w, r, s)
	}
}

func (c *Handler) serveRead(w http.ResponseWriter, r *http.Request, s *session.Handle, asked cacheControl) {
	revision, clean := s.Revision()
	if !clean {
		c.Next.ServeHTTP(w, r)
		return
	}
	// The place is fixed before Next runs, so that a response rendered from data that is
	// changed meanwhile lands where that change has put it out of reach.
	ctx := r.Context()
	at, err := c.locate(r, s)
	if err != nil {
		c.report(ctx, err)
		c.Next.ServeHTTP(w, r)
		return
	}
	if !asked.noCache {
		hit, err := c.find(ctx, at)
		c.report(ctx, err)
		if hit != nil {
			now := clock.NowMillis()
			if age := hit.age(c.TTL, now); asked.accepts(age, hit.expires, now) {
				hit.replay(w, age)
				return
			}
		}
	}

	at.request = at.request.Clone() // Next may change it.
	rec := newRecorder(w, c.MaxBody)
	c.Next.ServeHTTP(rec, r)
	res := rec.response(r.Method, c.TokenHeader)
	if after, clean := s.Revision(); res == nil || after != revision || !clean || ctx.Err() != nil {
		return
	}
	now := clock.NowMillis()
	if date, expires, ok := freshness(rec.header, now); ok {
		res.setDate(date)
		res.expires = millis.Earlier(expires, millis.After(now, c.TTL))
		// The client may have all of the response by now, and leave.
		c.report(ctx, c.keep(c.DB.Detach(ctx), at, res, now))
	}
}

func (c *Handler) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, record.ErrEnded) && !errors.Is(err, store.ErrTooLarge) {
		c.DB.Report(ctx, fmt.Errorf("sojourn: response cache: %w", err))
	}
}

// location is where the response to a request is kept.
type location struct {
	scope   record.CacheScope
	name    string
	request http.Header
}

func (c *Handler) locate(r *http.Request, s *session.Handle) (location, error) {
	ctx, cancel := s.Context(r.Context())
	defer cancel()
	scope, err := s.CacheScopeToWrite(ctx, false)
	if err != nil {
		return location{}, err
	}
	// RequestURI tells apart routes that strip different prefixes, and a login changes
	// what the same user may see. No Cache has a name of that many parts.
	name := wire.Digest("", strconv.FormatInt(scope.Logins, 10), r.Method, r.Host, r.RequestURI, r.URL.RequestURI(), strconv.FormatBool(r.TLS != nil))
	stored, err := s.Get(record.InvalidationsName)
	if stored != nil {
		if n := decodeInvalidations(stored).generation(resourceOf(targetOf(r))); n != 0 {
			name = wire.Digest(name, strconv.FormatInt(n, 10), "")
		}
	}
	return location{scope, name, r.Header}, err
}

// A response that varies is kept under a name that takes in the request's headers. Its
// URL's own name then holds just the list of those headers.
func (at location) variant(vary []string) string {
	parts := []string{at.name}
	for _, field := range vary {
		parts = append(append(parts, field, strconv.Itoa(len(at.request[field]))), at.request[field]...)
	}
	return wire.Digest(parts...)
}

func (c *Handler) find(ctx context.Context, at location) (*response, error) {
	hit, err := c.get(ctx, at.scope, at.name)
	if hit != nil && len(hit.vary) > 0 {
		return c.get(ctx, at.scope, at.variant(hit.vary))
	}
	return hit, err
}

func (c *Handler) keep(ctx context.Context, at location, res *response, now int64) error {
	vary := res.vary
	if slices.Contains(vary, "*") {
		return nil
	}
	if len(vary) > 0 {
		res.vary = nil
		if err := c.put(ctx, at.scope, at.variant(vary), res, now); err != nil {
			return err
		}
		res = &response{vary: vary, expires: millis.After(now, c.TTL)}
	}
	return c.put(ctx, at.scope, at.name, res, now)
}

func (c *Handler) get(ctx context.Context, scope record.CacheScope, name string) (*response, error) {
	data, err := c.Entries.Get(ctx, scope, name)
	if err != nil || data == nil {
		return nil, err
	}
	res, err := decodeResponse(data)
	if err != nil || millis.Passed(res.expires, clock.NowMillis()) {
		return nil, err
	}
	return res, nil
}

func (c *Handler) put(ctx context.Context, scope record.CacheScope, name string, res *response, now int64) error {
	_, err := c.Entries.Put(ctx, scope, name, res.encode(), max(res.expires-now, 0))
	return err
}

// Outside is Entries in a cache of the application's own.
type Outside struct {
	Load  func(ctx context.Context, key string) (data []byte, ok bool, err error)
	Store func(ctx context.Context, key string, data []byte, ttl time.Duration) error
}

func outsideKey(scope record.CacheScope, name string) string {
	return wire.Digest(scope.ID, strconv.FormatInt(scope.Epoch, 10), name)
}

// Get implements Entries.
func (o Outside) Get(ctx context.Context, scope record.CacheScope, name string) ([]byte, error) {
	data, ok, err := o.Load(ctx, outsideKey(scope, name))
	if !ok {
		return nil, err
	}
	return data, err
}

// Put implements Entries.
func (o Outside) Put(ctx context.Context, scope record.CacheScope, name string, data []byte, ttl int64) (bool, error) {
	return true, o.Store(ctx, outsideKey(scope, name), data, millis.Duration(ttl))
}
