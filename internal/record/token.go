package record

import (
	"crypto/sha256"
	"crypto/subtle"
	"strings"

	"github.com/sojourn/sojourn/internal/naming"
)

// Token is "id.secret". The id is the record's key, and the record holds the
// secret's hash. Tokens come from ParseToken or MakeToken, and so are well formed.
type Token string

// ParseToken forgives the space around a pasted token.
func ParseToken(text string) (Token, bool) {
	if text = strings.TrimSpace(text); naming.IsToken(text) {
		return Token(text), true
	}
	return "", false
}

// MakeToken joins an id and a secret of the same form.
func MakeToken(id, secret string) Token { return Token(id + "." + secret) }

// ID returns the id of the token's session.
func (t Token) ID() string { return string(t[:naming.IDSize]) }

func (t Token) secret() string { return string(t[naming.IDSize+1:]) }

// Hash is what a record keeps of a token.
type Hash [sha256.Size]byte

func (h Hash) equal(other Hash) bool { return subtle.ConstantTimeCompare(h[:], other[:]) == 1 }

// Hash hashes a token's secret with the realm's name, so that a site's token is
// worthless to its admin area even where the two share a namespace.
func (m Realm) Hash(t Token) Hash {
	var buf [64]byte
	return sha256.Sum256(append(append(buf[:0], t.secret()...), m.name...))
}
