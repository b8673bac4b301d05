package userindex

import (
	"math/rand/v2"
	"slices"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
)

// list is the record of a user's sessions, oldest login first. It may name sessions
// that have ended or were never bound, but never lacks a live one, unless a cache
// evicts it: then those end at their next look at it.
//
// Copies share their memory, so a list is replaced and never changed in place.
type list []entry

type entry struct {
	id    sessionID
	stamp uint32   // changes with each write for a login
	realm realmTag // realms that share a namespace share a user id's list
	// keepUntil is when the entry may be dropped, which is after its session's end.
	keepUntil int64
	// aliveUntil is a time before which its session will not time out. After that,
	// only reading the session shows whether it counts against the user's limit.
	aliveUntil int64
}

// loggingIn reports whether the entry may be of a login that has yet to bind its session.
func (e entry) loggingIn(now int64) bool {
	return millis.Passed(e.aliveUntil, now) && !millis.Passed(e.aliveUntil, now-2*millis.Minute)
}

type sessionID [naming.IDSize]byte

func idOf(id string) sessionID      { return sessionID([]byte(id)) }
func (id sessionID) String() string { return string(id[:]) }

// realmTag is a realm's id, cut down to what fits above the stamp. It saves reading
// other realms' sessions; the session's own record has the last word. 0 is unknown.
type realmTag uint32

const stampBits = 28

func tagOf(realmID int64) realmTag {
	if realmID == 0 {
		return 0
	}
	return realmTag((realmID-1)%(1<<20-1) + 1)
}

func (t realmTag) covers(e entry) bool { return t == e.realm || t == 0 || e.realm == 0 }

func newStamp() uint32 { return rand.Uint32N(1 << stampBits) }

var schema = table.Schema[list]{Kind: wire.UserList, Decode: decode, Encode: encode, Content: func(l list) int { return len(l) }, Disposable: true}

func encode(dst []byte, l list, now int64) wire.Encoded {
	out := wire.Encoded{Expires: 1}
	for i := range l {
		if e := &l[i]; !millis.Passed(e.keepUntil, now) {
			dst = wire.AppendNumbers(append(dst, e.id[:]...), int64(e.realm)<<stampBits|int64(e.stamp), e.keepUntil, e.aliveUntil)
			out.Value, out.Expires = dst, millis.Later(out.Expires, e.keepUntil)
		}
	}
	return out
}

func decode(body []byte) (list, bool) {
	in := wire.NewReader(body)
	l := make(list, 0, len(body)/(naming.IDSize+16)+1)
	for in.More() {
		var e entry
		in.Fill(e.id[:])
		stamp := in.Number()
		e.realm, e.stamp = realmTag(stamp>>stampBits), uint32(stamp&(1<<stampBits-1))
		e.keepUntil, e.aliveUntil = in.Number(), in.Number()
		if !naming.IsID(string(e.id[:])) {
			return nil, false
		}
		l = append(l, e)
	}
	return l, in.OK()
}

func (l list) index(id sessionID) int {
	return slices.IndexFunc(l, func(e entry) bool { return e.id == id })
}

// with returns a copy of l in which change has been made to the entry at i.
func (l list) with(i int, change func(*entry)) list {
	l = slices.Clone(l)
	change(&l[i])
	return l
}

// without returns a copy of l without the entries that drop picks.
func (l list) without(drop func(entry) bool) list { return slices.DeleteFunc(slices.Clone(l), drop) }

// withLast returns a copy of l that ends with a new entry for id, whose session is not
// known to be alive.
func (l list) withLast(id sessionID, realm realmTag, until, now int64) list {
	pastByAnyClock := now - millis.Minute
	e := entry{id: id, stamp: newStamp(), realm: realm, keepUntil: withMargin(until, now), aliveUntil: pastByAnyClock}
	next := make(list, 0, len(l)+1)
	for _, old := range l {
		if old.id == id {
			e.keepUntil = millis.Later(e.keepUntil, old.keepUntil)
		} else if !millis.Passed(old.keepUntil, now) {
			next = append(next, old)
		}
	}
	return append(next, e)
}

// confirmed returns a copy of l in which the entry of a session that is now bound has a
// new stamp. It keeps its place, so that parallel logins agree on which is the oldest. If
// it has gone, its session may have been ended, so it comes back as not known to be alive.
func (l list) confirmed(id sessionID, realm realmTag, until, deadline, now int64) list {
	i := l.index(id)
	if i < 0 {
		return l.withLast(id, realm, until, now)
	}
	return l.with(i, func(e *entry) {
		e.stamp, e.keepUntil, e.aliveUntil = newStamp(), millis.Later(e.keepUntil, withMargin(until, now)), deadline
	})
}

// withMargin keeps an entry past its listing, for clocks that run ahead.
func withMargin(until, now int64) int64 {
	return millis.After(until, min(max(until-now, 1), millis.Minute))
}

// hasUnchanged returns a test for the entries of l, as they are stamped now.
func (l list) hasUnchanged() func(entry) bool {
	stamps := make(map[sessionID]uint32, len(l))
	for _, e := range l {
		stamps[e.id] = e.stamp
	}
	return func(e entry) bool {
		stamp, ok := stamps[e.id]
		return ok && stamp == e.stamp
	}
}
