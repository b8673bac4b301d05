package httpcache

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/wire"
)

// serveChange passes on a request such as a POST. If that succeeds, what is cached of
// its URL, and of those that its response names, is out of date before the client hears.
func (c *Handler) serveChange(w http.ResponseWriter, r *http.Request, s *session.Handle) {
	rec := newRecorder(w, 0)
	rec.beforeHeader = func(status int) {
		if status >= http.StatusBadRequest {
			return
		}
		ctx, changed := c.DB.Detach(r.Context()), changedBy(r, rec.header)
		if err := invalidate(ctx, s, changed); err != nil && !errors.Is(err, record.ErrEnded) {
			c.DB.Report(ctx, fmt.Errorf("sojourn: response cache: %w", err))
		}
	}
	c.Next.ServeHTTP(rec, r)
	rec.begin(http.StatusOK)
}

func invalidate(ctx context.Context, s *session.Handle, changed []resource) error {
	return s.ChangeCacheValue(ctx, record.InvalidationsName, func(stored record.Value) record.Value {
		return decodeInvalidations(stored).with(changed).encode()
	})
}

// resource stands for a URL, whatever its scheme and port. Two that collide only invalidate each other.
type resource uint32

func resourceOf(u *url.URL) resource {
	return resource(crc32.ChecksumIEEE([]byte(strings.ToLower(u.Hostname()) + u.RequestURI())))
}

// targetOf returns the URL as the client knows it, whatever prefix a router has stripped.
func targetOf(r *http.Request) *url.URL {
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		u = new(*r.URL)
	}
	u.Host = r.Host
	return u
}

func changedBy(r *http.Request, response http.Header) []resource {
	target := targetOf(r)
	changed := []resource{resourceOf(target)}
	for _, name := range []string{"Location", "Content-Location"} {
		if u, err := target.Parse(response.Get(name)); err == nil && strings.EqualFold(u.Hostname(), target.Hostname()) {
			changed = append(changed, resourceOf(u))
		}
	}
	return changed
}

// invalidations give each URL a generation, which is part of the name that its responses
// are kept under. They are stored in the session, which every request loads anyway. So
// one write puts every variant out of reach, in any cache, and a response that is still
// being rendered too.
type invalidations struct {
	base   int64 // the generation of every URL that is not among the recent
	recent []invalidation
}

type invalidation struct {
	resource   resource
	generation int64 // rising along the list
}

// maxRecent bounds the list. Dropping the oldest moves base on, which also invalidates
// the URLs that did not change.
const maxRecent = 16

func (v invalidations) generation(of resource) int64 {
	if i := slices.IndexFunc(v.recent, func(e invalidation) bool { return e.resource == of }); i >= 0 {
		return v.recent[i].generation
	}
	return v.base
}

func (v invalidations) with(changed []resource) invalidations {
	for _, r := range changed {
		next := v.base + 1
		if n := len(v.recent); n > 0 {
			next = v.recent[n-1].generation + 1
		}
		v.recent = append(slices.DeleteFunc(v.recent, func(e invalidation) bool { return e.resource == r }), invalidation{r, next})
		if len(v.recent) > maxRecent {
			v.base, v.recent = v.recent[0].generation, v.recent[1:]
		}
	}
	return v
}

func (v invalidations) encode() record.Value {
	dst := wire.AppendNumber(nil, v.base)
	for _, e := range v.recent {
		dst = wire.AppendNumbers(dst, int64(e.resource), e.generation)
	}
	return dst
}

func decodeInvalidations(stored record.Value) invalidations {
	in := wire.NewReader(stored)
	v := invalidations{base: in.Number()}
	for in.More() {
		v.recent = append(v.recent, invalidation{resource(in.Number()), in.Number()})
	}
	return v
}
