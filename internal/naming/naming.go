// Package naming holds what the session layer and the command must agree on: the
// form of ids and tokens, and the namespace that a cookie's name implies.
package naming

import "strings"

// An id is 130 bits in base32, and a token is "id.secret", with a secret of the
// same form.
const (
	IDSize    = 26
	TokenSize = 2*IDSize + 1
)

// IsID reports whether id has the form of a session's id.
func IsID(id string) bool {
	if len(id) != IDSize {
		return false
	}
	// Random letters and digits would defeat a branch for each.
	all := byte(1)
	for i := range IDSize {
		all &= inAlphabet[id[i]]
	}
	return all == 1
}

var inAlphabet = func() (table [256]byte) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567" {
		table[c] = 1
	}
	return table
}()

// IsToken reports whether t has the form of a token.
func IsToken(t string) bool {
	return len(t) == TokenSize && t[IDSize] == '.' && IsID(t[:IDSize]) && IsID(t[IDSize+1:])
}

// Browsers hold a cookie whose name starts with one of these to stricter rules.
const (
	HostCookie   = "__Host-"
	SecureCookie = "__Secure-"
)

// HasPrefix ignores case, as browsers do for those prefixes.
func HasPrefix(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// KeyPrefix returns the default prefix of the store's keys under a cookie's name.
func KeyPrefix(cookie string) string {
	for _, p := range []string{HostCookie, SecureCookie} {
		if HasPrefix(cookie, p) {
			return cookie[len(p):] + ":"
		}
	}
	return cookie + ":"
}
