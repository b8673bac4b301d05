package record

import (
	"slices"

	"github.com/sojourn/sojourn/internal/millis"
)

const (
	// transitTime is how long a response may take to reach its client. Until then,
	// a client that shows a replaced token may be about to get the new one. After
	// that, the response counts as lost.
	transitTime = 5 * millis.Second
	// longestRequest is how long a replaced token is remembered after it has
	// stopped working, for requests that arrived with it and are slow to ask.
	longestRequest = millis.Hour
	// maxOtherTokens bounds a record's size under constant rotation.
	maxOtherTokens = 12
)

// standing is what a token is to its session.
type standing byte

const (
	unknown  standing = iota
	current           // it works; a login that comes twice, or a rotation sent again, leaves two
	retiring          // rotated, and works until its successor is first used
	rotated           // rotated, and works until the end of the grace
	barred            // replaced by a login, and opens nothing
)

// tokens are the hashes that a record remembers.
type tokens struct {
	newest Hash // always current
	others []otherToken
	// change is nil until the first rotation after a login, which keeps most records
	// small. It is shared between copies, so events use lastChange and setChange.
	change *tokenChange
}

// tokenChange is the state of the last rotation, or of a login's offer.
type tokenChange struct {
	at, resentAt int64
	unused       bool // some tokens are retiring, since the client has yet to show a new one
	// offeredFor is set while every current token is one that a login has offered,
	// and says for which user and from which token.
	offeredFor []byte
}

func (t *tokens) lastChange() tokenChange {
	if t.change == nil {
		return tokenChange{}
	}
	return *t.change
}

func (t *tokens) setChange(c tokenChange) { t.change = &c }

type otherToken struct {
	hash     Hash
	standing standing
	// until is the end of the grace, if it is rotated or barred. If it is current, it
	// is 0 or marks a spare: the time by which a client that is to get it has.
	until int64
}

// permanent reports whether the token works with no end in sight.
func (t otherToken) permanent() bool { return t.standing == current || t.standing == retiring }

func (t *tokens) find(h Hash) otherToken {
	if h.equal(t.newest) {
		return otherToken{hash: h, standing: current}
	}
	for _, other := range t.others {
		if h.equal(other.hash) {
			return other
		}
	}
	return otherToken{}
}

// opens reports whether a token works at some time.
func (t *tokens) opens(h Hash, at int64) bool {
	found := t.find(h)
	return found.permanent() || found.standing == rotated && at < found.until
}

// add makes h the newest token. The one before it stays current.
func (t *tokens) add(h Hash) {
	if h == t.newest {
		return
	}
	all := slices.Concat(t.others, []otherToken{{hash: t.newest, standing: current}})
	t.newest, t.others = h, slices.DeleteFunc(all, func(other otherToken) bool { return other.hash == h })
}

// demote gives a new standing to the tokens, other than the newest, that pick picks.
func (t *tokens) demote(to standing, until int64, pick func(otherToken) bool) {
	t.others = slices.Clone(t.others)
	for i, other := range t.others {
		if pick(other) {
			t.others[i].standing, t.others[i].until = to, until
		}
	}
}

// trim forgets the oldest tokens past the limit: first spares that the client has plainly
// missed, and last the others that work for good. The one that it has shown stays.
func (t *tokens) trim(shown Hash, now int64) {
	for len(t.others) > maxOtherTokens {
		i := slices.IndexFunc(t.others, func(other otherToken) bool {
			return other.standing == current && millis.Passed(other.until, now) && other.hash != shown
		})
		if i < 0 {
			i = slices.IndexFunc(t.others, func(other otherToken) bool { return !other.permanent() })
		}
		if i < 0 {
			i = slices.IndexFunc(t.others, func(other otherToken) bool { return other.hash != shown })
		}
		t.others = slices.Concat(t.others[:i], t.others[i+1:])
	}
}

// forgetOld drops the tokens that no request in flight can still hold.
func (t *tokens) forgetOld(now int64) {
	t.others = slices.DeleteFunc(slices.Clone(t.others), func(other otherToken) bool {
		return !other.permanent() && other.until+longestRequest <= now
	})
}

// Admission is what a request gets for the token that it shows.
type Admission byte

// Of several tokens in one request, the greatest Admission counts.
const (
	// Unknown: the token opens nothing, and the request may start a new session.
	Unknown Admission = iota
	// TimedOut: the token is good, and the session is over.
	TimedOut
	// Superseded: the token opens nothing, but the client may hold the one that
	// replaced it. The request must send no cookie, which would overwrite that.
	Superseded
	// Admitted: the token opens the session.
	Admitted
)

// Admit judges a token as of the time when its request arrived, however much later
// the handler asks. The exception is a login, which bars old tokens at once.
func (r *Record) Admit(token Hash, arrived, now int64) Admission {
	if !r.Alive(now) && !r.barsTokens() {
		if r.Exists() && r.Ended == "" && r.tokens.opens(token, arrived) {
			return TimedOut
		}
		return Unknown
	}
	if r.tokens.opens(token, arrived) {
		return Admitted
	}
	// A token that is not remembered may have been good when its request arrived.
	standing, cutoff := r.tokens.find(token).standing, r.tokenChangedAt()
	if standing != unknown || len(r.tokens.others) == maxOtherTokens {
		cutoff += transitTime
	}
	if arrived < cutoff {
		return Superseded
	}
	return Unknown
}

// Barred reports whether a login has replaced the token.
func (r *Record) Barred(token Hash) bool { return r.tokens.find(token).standing == barred }

// tokenChangedAt returns the time of the last rotation or login, or 0.
func (r *Record) tokenChangedAt() int64 {
	last := r.tokens.lastChange()
	switch {
	case r.Ended != "":
		return r.EndedAt
	case r.SignedIn():
		return max(last.at, last.resentAt, r.Created)
	}
	return max(last.at, last.resentAt)
}
