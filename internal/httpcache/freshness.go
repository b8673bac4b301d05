package httpcache

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/sojourn/sojourn/internal/httpheader"
	"github.com/sojourn/sojourn/internal/millis"
)

// cacheControl is the directives of a request or a response that matter here.
type cacheControl struct {
	noStore, noCache bool
	hasMaxAge        bool
	maxAge, minFresh int64
}

func parseCacheControl(h http.Header) (c cacheControl) {
	for item := range httpheader.Items(h["Cache-Control"]) {
		switch name, arg, _ := strings.Cut(strings.ToLower(item), "="); name {
		case "no-store":
			c.noStore = true
		case "no-cache":
			c.noCache = true
		case "max-age":
			if age := parseSeconds(arg); !c.hasMaxAge || age < c.maxAge {
				c.hasMaxAge, c.maxAge = true, age
			}
		case "min-fresh":
			c.minFresh = parseSeconds(arg)
		}
	}
	return c
}

// parseSeconds returns milliseconds. Junk is 0, and too large a number is 68 years.
func parseSeconds(text string) int64 {
	seconds, _ := strconv.ParseInt(strings.Trim(text, `" `), 10, 32)
	return max(seconds, 0) * millis.Second
}

// accepts reports whether a request with these directives takes a stored response.
func (c cacheControl) accepts(age, expires, now int64) bool {
	return (!c.hasMaxAge || age < c.maxAge) && !millis.Passed(expires, now+c.minFresh)
}

// freshness returns when a response with this header was made, and when it goes stale,
// or 0 if it does not say. ok is false if it may not be reused even now.
func freshness(h http.Header, now int64) (date, expires int64, ok bool) {
	c := parseCacheControl(h)
	stated := now
	if t, err := http.ParseTime(h.Get("Date")); err == nil {
		stated = t.UnixMilli()
	}
	// A handler that is a proxy passes on the age that the response already has.
	date = min(stated, now-parseSeconds(h.Get("Age")))
	switch {
	case c.hasMaxAge:
		expires = max(date+c.maxAge, 1)
	case h["Expires"] != nil:
		t, err := http.ParseTime(h.Get("Expires"))
		if err != nil {
			return 0, 0, false // Such as "0", which means the past.
		}
		expires = max(date+t.UnixMilli()-stated, 1)
	}
	return date, expires, !c.noStore && !c.noCache && !millis.Passed(expires, now)
}
