package record

import (
	"slices"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/wire"
)

// The flags that start a body say which of its parts are present.
const (
	flagUnused = 1 << iota
	flagPersistent
	flagDelivery
	flagOthers
	flagUser
	flagCache
	flagEnded
	knownFlags = 1<<iota - 1
)

func flag(bit int64, on bool) int64 {
	if on {
		return bit
	}
	return 0
}

// A standing is stored as one of these. A retiring token is stored as a rotated
// one whose grace ends in the year 9999.
const (
	storedCurrent = 1 + iota
	storedRotated
	storedBarred

	endOfTime = 253_402_300_799_000
)

// Encode appends the record's body to dst, and says how long the store keeps it. An
// ended session stays only for listeners, or to bar the tokens that a login replaced.
func (r Record) Encode(p *Policy, dst []byte, now int64) wire.Encoded {
	var out wire.Encoded
	barsUntil := int64(1) // long past
	if r.barsTokens() {
		barsUntil = r.EndedAt + longestRequest
	}
	switch {
	case r.Ended == "" && !r.Delivery.Wanted:
		out.Expires = r.Deadline()
	case r.Ended == "":
		out.Expires, out.Due = millis.After(r.Deadline(), p.Retention), r.Deadline()
	case r.Delivery.Wanted:
		out.Expires, out.Due = millis.Later(millis.After(r.EndedAt, p.Retention), barsUntil), r.Delivery.Next
	case barsUntil > now:
		out.Expires = barsUntil
		r.Values, r.User = nil, nil
	default:
		return out
	}
	out.Value = r.appendBody(dst)
	return out
}

func (r *Record) appendBody(dst []byte) []byte {
	t := &r.tokens
	flags := flag(flagUnused, t.lastChange().unused) | flag(flagPersistent, r.Persistent) | flag(flagDelivery, r.Delivery.Wanted) |
		flag(flagOthers, len(t.others) > 0) | flag(flagUser, r.SignedIn()) |
		flag(flagCache, r.CacheEpoch != 0) | flag(flagEnded, r.Ended != "")
	dst = append(wire.AppendNumber(dst, flags), t.newest[:]...)
	dst = wire.AppendNumbers(dst, r.Created, r.Seen-r.Created, r.idle.length, r.lifetime.length)
	if flags&flagOthers != 0 {
		dst = wire.AppendNumber(dst, int64(len(t.others)))
		for _, other := range t.others {
			dst = other.append(dst)
		}
	}
	if flags&flagUser != 0 {
		dst = wire.AppendText(wire.AppendText(wire.AppendText(dst, r.User), r.Addr), r.Agent)
		dst = wire.AppendNumbers(dst, r.Logins, r.Listing.At, r.Listing.Until)
	}
	if flags&flagCache != 0 {
		dst = wire.AppendNumber(dst, r.CacheEpoch)
	}
	if flags&flagEnded != 0 {
		dst = wire.AppendNumbers(wire.AppendText(dst, r.Ended), r.EndedAt, r.Delivery.Next, r.Delivery.Attempts)
	}
	return append(r.appendExtension(dst), r.Values...)
}

func (t otherToken) append(dst []byte) []byte {
	dst = append(dst, t.hash[:]...)
	switch t.standing {
	case current:
		return wire.AppendNumbers(dst, storedCurrent, t.until)
	case retiring:
		return wire.AppendNumbers(dst, storedRotated, endOfTime)
	case rotated:
		return wire.AppendNumbers(dst, storedRotated, t.until)
	}
	return wire.AppendNumbers(dst, storedBarred, t.until)
}

func readOtherToken(in *wire.Reader) (t otherToken) {
	in.Fill(t.hash[:])
	switch stored, until := in.Number(), in.Number(); {
	case stored == storedCurrent:
		t.standing, t.until = current, until
	case stored == storedRotated && until == endOfTime:
		t.standing = retiring
	case stored == storedRotated:
		t.standing, t.until = rotated, until
	default:
		t.standing, t.until = barred, until
	}
	return t
}

// Decode undoes Encode, and reports whether body is well formed. The record points
// into body.
func Decode(body []byte) (r Record, ok bool) {
	in, t := wire.NewReader(body), &r.tokens
	flags := in.Number()
	r.Persistent, r.Delivery.Wanted = flags&flagPersistent != 0, flags&flagDelivery != 0
	if flags&flagUnused != 0 {
		t.setChange(tokenChange{unused: true})
	}
	in.Fill(t.newest[:])
	r.Created = in.Number()
	r.Seen = r.Created + in.Number()
	r.idle.length, r.lifetime.length = in.Number(), in.Number()
	if flags&flagOthers != 0 {
		n := in.Number()
		if n > maxOtherTokens {
			return Record{}, false
		}
		t.others = make([]otherToken, n)
		for i := range t.others {
			t.others[i] = readOtherToken(&in)
		}
	}
	if flags&flagUser != 0 {
		r.User, r.Addr, r.Agent = in.Text(), in.Text(), in.Text()
		r.Logins, r.Listing.At, r.Listing.Until = in.Number(), in.Number(), in.Number()
	}
	if flags&flagCache != 0 {
		r.CacheEpoch = in.Number()
	}
	if flags&flagEnded != 0 {
		r.Ended = Reason(in.Text())
		r.EndedAt, r.Delivery.Next, r.Delivery.Attempts = in.Number(), in.Number(), in.Number()
		if !slices.Contains(reasons, r.Ended) {
			in.Fail()
		}
	}
	r.readExtension(&in)
	r.Values = in.Rest()
	if !in.OK() || flags&^knownFlags != 0 || !r.Exists() || !r.Values.valid() {
		return Record{}, false
	}
	return r, true
}
