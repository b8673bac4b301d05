package record

import "slices"

// A rotation takes two steps, so that the store never depends on a token that the
// client may not get. Rotate adds the new token and leaves the old one retiring.
// The new one's first use then starts the old one's grace. If the old one keeps
// coming instead, Resend gives the client another.

// Rotate puts next in the place of the holder's token, and reports whether it did. It
// does not if another request has seen to that, unless the client has missed it.
func (r *Record) Rotate(p *Policy, h Holder, next Hash, arrived, now int64) bool {
	t := &r.tokens
	if t.find(h.Token).standing != current {
		return r.Resend(p, h, next, arrived, now)
	}
	// Any other current token is now a spare, which a late response may yet deliver.
	landedBy := max(r.tokenChangedAt()+p.lateResponse(), now+transitTime)
	t.add(next)
	t.demote(retiring, 0, func(other otherToken) bool { return other.hash == h.Token })
	t.demote(current, landedBy, func(other otherToken) bool { return other.standing == current && other.until == 0 })
	t.trim(h.Shown, now)
	t.setChange(tokenChange{at: now, unused: true})
	return true
}

// lateResponse is how long a response with a spare token is given to arrive.
func (p *Policy) lateResponse() int64 { return max(p.Grace, transitTime) }

// MissedRotation reports whether a request that arrived with this token shows that
// the response with its successor was lost.
func (r *Record) MissedRotation(token Hash, arrived int64) bool {
	last := r.tokens.lastChange()
	return last.unused && arrived >= max(last.at, last.resentAt)+transitTime && r.tokens.find(token).standing == retiring
}

// Resend makes next a spare token for a client that has missed a rotation, and reports
// whether the client has. The token that it missed stays good, since the response with
// that may only be late.
func (r *Record) Resend(p *Policy, h Holder, next Hash, arrived, now int64) bool {
	if !r.MissedRotation(h.Token, arrived) {
		return false
	}
	t := &r.tokens
	t.others = append(slices.Clip(t.others), otherToken{next, current, now + p.lateResponse()})
	t.trim(h.Shown, now)
	t.setChange(tokenChange{at: t.lastChange().at, resentAt: now, unused: true})
	return true
}

// Current reports whether a token may be sent to the client. Once it has been replaced,
// it would overwrite a better one.
func (r *Record) Current(token Hash) bool { return r.tokens.find(token).standing == current }

// Overtaken reports whether a rotation has come since a token was made. Whoever rotated
// had another token, so the client does not need this one.
func (r *Record) Overtaken(token Hash) bool { return r.tokens.find(token).until != 0 }

// use starts the grace of the tokens that a request with this one shows the client to
// have left behind, and reports whether there were any.
func (t *tokens) use(token Hash, arrived, graceEnd int64) bool {
	last, newest := t.lastChange(), token == t.newest
	first := last.unused && (newest || last.resentAt != 0 && t.find(token).standing == current)
	leftBehind := func(other otherToken) bool {
		// A spare that the client has not shown by now was lost, or went to a thief.
		overdue := newest && other.standing == current && other.until != 0 && arrived >= other.until
		return overdue || first && (other.standing == retiring || other.standing == rotated && other.until > graceEnd)
	}
	if !first && !slices.ContainsFunc(t.others, leftBehind) {
		return false
	}
	t.demote(rotated, graceEnd, leftBehind)
	if first {
		t.setChange(tokenChange{at: last.at, resentAt: last.resentAt})
	}
	return true
}
