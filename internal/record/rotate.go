package record

// A rotation takes two steps, so that the store never depends on a token that the
// client may not get. Rotate adds the new token and leaves the old one retiring.
// The new one's first use then starts the old one's grace. If the old one keeps
// coming instead, Resend gives the new one again.

// Rotation is what a rotation needs from outside.
type Rotation struct {
	From Token
	Salt []byte // 16 random bytes, used unless a rotation is under way
	// Shown is the token that the client is known to have. It differs from From if
	// one request changes the token twice.
	Shown Hash
}

// Rotate returns the token that takes the place of rot.From. It returns "" and
// changes nothing if another request has just seen to that.
func (r *Record) Rotate(p *Policy, rot Rotation, now int64) Token {
	if r.tokens.find(p.Realm.Hash(rot.From)).standing == current {
		return r.retire(p, rot, now)
	}
	return r.Resend(p, rot, now, now)
}

// retire adds the successor of rot.From as the newest token.
func (r *Record) retire(p *Policy, rot Rotation, now int64) Token {
	t, last := &r.tokens, r.tokens.lastChange()
	salt := last.salt
	if len(salt) == 0 {
		salt = rot.Salt
	}
	from, next := p.Realm.Hash(rot.From), rot.From.successor(salt)
	t.add(p.Realm.Hash(next))
	t.demote(retiring, 0, func(other otherToken) bool { return other.hash == from })
	t.trim(rot.Shown)
	t.setChange(tokenChange{at: now, unused: true, salt: salt, holdUntil: max(last.holdUntil, last.duplicateUntil)})
	return next
}

// MissedRotation reports whether a request that arrived with this token shows that
// the response with its successor was lost.
func (r *Record) MissedRotation(token Hash, arrived int64) bool {
	last := r.tokens.lastChange()
	return last.unused && arrived >= last.at+transitTime && r.tokens.find(token).standing == retiring
}

// Resend returns the token for a client that has missed a rotation. It returns ""
// and changes nothing if the client has not.
func (r *Record) Resend(p *Policy, rot Rotation, arrived, now int64) Token {
	if !r.MissedRotation(p.Realm.Hash(rot.From), arrived) {
		return ""
	}
	t, last := &r.tokens, r.tokens.lastChange()
	for range maxOtherTokens {
		next := rot.From.successor(last.salt)
		standing := t.find(p.Realm.Hash(next)).standing
		if standing == current {
			// The first response may only be late, and by more than is usual.
			last.duplicateUntil = now + max(p.Grace, transitTime)
			t.setChange(last)
			return next
		}
		if standing != retiring {
			break
		}
		rot.From = next
	}
	// What replaced the token was not its successor, but a login's offer.
	return r.retire(p, rot, now)
}

// Send is a response that is about to leave with a token. It reports whether it
// may, which is not so once the token has been replaced, and whether the record
// has changed. If again is set, the client has been sent this token before.
func (r *Record) Send(token Hash, again bool, now int64) (allowed, changed bool) {
	t, last := &r.tokens, r.tokens.lastChange()
	if t.find(token).standing != current {
		return false, false
	}
	if (again || last.duplicateUntil != 0) && last.duplicateUntil < now+transitTime {
		last.duplicateUntil = now + transitTime
		t.setChange(last)
		return true, true
	}
	return true, false
}

// firstUse starts the grace of the retiring tokens, if a request that arrived with
// this token proves that the client has the newest. It reports whether it did.
func (t *tokens) firstUse(token Hash, arrived, graceEnd int64) bool {
	last := t.lastChange()
	if !last.unused || token != t.newest || arrived < last.holdUntil {
		return false
	}
	t.demote(rotated, graceEnd, func(other otherToken) bool {
		return other.standing == retiring || other.standing == rotated && other.until > graceEnd
	})
	t.setChange(tokenChange{at: last.at, duplicateUntil: last.duplicateUntil})
	return true
}
