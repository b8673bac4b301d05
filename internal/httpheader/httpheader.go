// Package httpheader has the few helpers for HTTP that the middleware and the response
// cache share.
package httpheader

import (
	"iter"
	"net/http"
	"strings"
)

// Items ranges over the items of a comma-separated header.
func Items(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for item := range strings.SplitSeq(line, ",") {
				if item = strings.TrimSpace(item); item != "" && !yield(item) {
					return
				}
			}
		}
	}
}

// Informational reports whether a status is a 1xx that the real header is yet to follow.
func Informational(status int) bool {
	return status >= 100 && status < 200 && status != http.StatusSwitchingProtocols
}

// CloseNotify passes on the deprecated method of that name, which gin's streams assert.
func CloseNotify(w http.ResponseWriter) <-chan bool {
	if n, ok := w.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}
