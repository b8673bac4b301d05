package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sojourn/sojourn"
)

// A rule is a way in which a history can break a promise.
type rule string

const (
	lostWrite     rule = "promise 1: an acknowledged write is missing"
	repeatedWrite rule = "promise 1: an Update or a Take happened twice"
	revived       rule = "promise 2: a session was used after its end was reported"
	barredToken   rule = "promise 2: a token from before a login opened the session"
	rotatedToken  rule = "promise 2: a rotated token outlived its grace"
	failedLogin   rule = "promise 3: a login that failed signed the browser out"
	lostRotation  rule = "promise 3: a rotation signed the browser out"
	slowRequest   rule = "promise 3: a slow request's cookie replaced a good one"
	falseLogout   rule = "promise 3: a session was gone that nothing had ended"
	stuck         rule = "promise 3: a request failed with nothing to blame"
	leakedSecret  rule = "promise 4: a record or an error holds a token"
	weakened      rule = "promise 5: a cookie, a record or a timeout is weaker than the options say"
	wrongWatch    rule = "a watch ended for the wrong cause, or not at all"
	wrongCache    rule = "a cache gave another session's or another user's entry"
	leftOver      rule = "a record outlasted every timeout"
)

type violation struct {
	rule  rule
	story string
}

func (v violation) String() string { return string(v.rule) + v.story }

// check compares a history with the promises, and returns the first violation of each rule.
func (h *history) check() (found []violation) {
	report := func(broken rule, story func() string) {
		if !slices.ContainsFunc(found, func(v violation) bool { return v.rule == broken }) {
			found = append(found, violation{broken, story()})
		}
	}
	for _, l := range h.lives() {
		ended := l.endedBy()
		for _, r := range l.requests {
			for _, broken := range []rule{l.checkData(r), l.checkAccess(r, ended), l.checkSignOut(r), l.checkStatus(r), l.checkWatch(r, ended), l.checkSecrets(r)} {
				if broken != "" {
					report(broken, func() string { return h.story(l.requests, r) })
				}
			}
		}
	}
	if h.plaintext {
		report(weakened, func() string { return ": a record is not encrypted" })
	}
	if len(h.leftOver) > 0 {
		report(leftOver, func() string { return fmt.Sprint(": ", h.leftOver) })
	}
	return found
}

// loadedBy reports whether r is a request that found the session.
func (l *life) loadedBy(r *request) bool { return r.id == l.id && r.op != opHear }

// prefetchAge is how old a prefetched session may be when the handler gets it.
const prefetchAge = time.Second + slowestCall

// readAfter returns a time after which r's session was read.
func (r *request) readAfter() time.Time { return maxTime(r.arrived, r.asked.Add(-prefetchAge)) }

func (l *life) checkData(r *request) rule {
	if !l.loadedBy(r) {
		return ""
	}
	if r.cached != "" && r.cached != r.owner() && !l.any(func(login *request) bool {
		return l.replacing(login) && login.acted.After(r.asked) && login.acting.Before(r.done)
	}) {
		return wrongCache
	}
	if len(slices.Compact(slices.Sorted(slices.Values(r.log)))) != len(r.log) {
		return repeatedWrite
	}
	for _, w := range l.requests {
		if w.op == opTake && w != r && w.item == r.item && w.taken && r.taken {
			return repeatedWrite
		}
		if w.idAfter != l.id || !w.ok() || !w.done.Before(r.readAfter()) {
			continue
		}
		mayBeTaken := func(take *request) bool {
			return take.tried(opTake) && take.item == w.item && take.acting.Before(r.loaded)
		}
		if w.op == opUpdate && !slices.Contains(r.log, w.item) || w.op == opSet && !slices.Contains(r.keys, w.item) && !l.any(mayBeTaken) {
			return lostWrite
		}
	}
	return ""
}

// checkAccess checks that a request which found the session should have.
func (l *life) checkAccess(r *request, ended time.Time) rule {
	if !l.loadedBy(r) {
		return ""
	}
	wrote := r.ok() && (r.op == opSet || r.op == opUpdate) && r.acting.After(ended)
	if !ended.IsZero() && (r.readAfter().After(ended) || wrote) {
		return revived
	}
	if l.pastIdleTimeout(r) || l.pastLifetime(r) {
		return weakened
	}
	if r.op != opLogin && r.user == "" && r.userAfter != "" && !l.any(func(login *request) bool { return login.op == opLogin && login.cookie == r.token }) {
		return barredToken
	}
	i := slices.IndexFunc(l.requests, func(issuer *request) bool { return issuer.cookie == r.token })
	issuer := l.requests[i]
	for _, later := range l.requests {
		// Both halves of a double click keep their tokens.
		twin := issuer.op == opLogin && issuer.token == later.token && issuer.item == later.item
		// A login as another user has no power over a session that a third has just taken over.
		overtaken := l.replacing(later) && later.idAfter != l.id && l.any(func(other *request) bool {
			return other != later && other.tried(opLogin) && other.acted.After(later.readAfter()) && other.acting.Before(later.acted)
		})
		if l.replacing(later) && later.err == nil && !overtaken && later.acted.Before(r.readAfter()) && issuer.done.Before(later.readAfter()) && !twin {
			return barredToken
		}
		if later.op == opRotate && later.token == r.token && later.cookie != "" && l.graceIsOver(later, r.arrived) {
			return rotatedToken
		}
	}
	// Only a login's token, or one that descends from that, opens a session with a user.
	if r.user != "" && !l.any(func(login *request) bool { return login.tried(opLogin) && login.acting.Before(issuer.done) }) {
		return barredToken
	}
	return ""
}

// pastIdleTimeout reports whether r's server states an idle timeout that had run out.
func (l *life) pastIdleTimeout(r *request) bool {
	cutoff := r.asked.Add(-r.server.idle - 2*time.Minute)
	return r.server.idle != 0 && !l.any(func(use *request) bool {
		return use != r && use.op != opHear && use.arrived.Before(r.loaded) && (use.done.After(cutoff) || use.remembers())
	})
}

func (l *life) pastLifetime(r *request) bool {
	cutoff := r.asked.Add(-r.server.lifetime)
	return !l.any(func(other *request) bool {
		starts := other.tried(opLogin) || other.id != l.id && other.idAfter == l.id
		return other.acting.Before(r.loaded) && (starts && other.done.After(cutoff) || other.remembers())
	})
}

// graceIsOver reports whether a rotation's token was first used over a grace before some time.
func (l *life) graceIsOver(rotation *request, t time.Time) bool {
	return l.any(func(use *request) bool {
		if use.token != rotation.cookie || use.id != l.id || use.arrived.Before(rotation.done) || use.metOutage() || use.loaded.Add(use.server.grace).After(t) {
			return false
		}
		// An earlier use may have started a longer grace.
		if l.any(func(first *request) bool {
			return l.loadedBy(first) && first.token != rotation.token && first.asked.Before(use.loaded) && first.loaded.Add(first.server.grace).After(t)
		}) {
			return false
		}
		// It counts only while it is the rotation that the session is waiting for.
		return !l.any(func(other *request) bool {
			changes := other.tried(opLogin) || other.tried(opRotate) && other.token != rotation.token
			return changes && other.acting.Before(use.loaded) && other.acted.After(rotation.acting)
		})
	})
}

// checkSignOut checks that a browser loses its session only to a logout, a revocation, a
// limit, a timeout or a lost login.
func (l *life) checkSignOut(r *request) rule {
	if r.op == opHear && !l.mayHaveEnded(r.done) && !l.any(l.replacing) {
		return falseLogout
	}
	if r.browser < 0 || idOf(r.token) != l.id {
		return ""
	}
	anotherUser := func(login *request) bool { return login.tried(opLogin) && login.item != r.item }
	longOvertaken := func(login *request) bool {
		return login != r && l.replacing(login) && login.acted.After(r.readAfter()) && r.acted.Sub(login.acting) > shortestGrace
	}
	if r.op == opLogin && r.id == l.id && r.idAfter != l.id && !l.mayHaveEnded(r.acted) && !l.any(anotherUser) && !l.any(longOvertaken) {
		return falseLogout // The login has dropped the visitor's values.
	}
	if !r.foundNothing() || l.mayHaveEnded(r.loaded) || staleCookie(r) || l.takenOver(r) {
		return ""
	}
	startsAfresh := r.setsCookie && r.op != opLogin
	switch {
	case l.lostLogin(r, startsAfresh):
		return ""
	case startsAfresh && r.beforeAsking > 0:
		return slowRequest
	case l.any(func(login *request) bool { return l.replacing(login) && login.token == r.token && !login.ok() }):
		return failedLogin
	case l.any(func(rotation *request) bool { return rotation.tried(opRotate) && rotation.token == r.token }):
		return lostRotation
	}
	return falseLogout
}

// unstuckWithin is how long after a login a browser that missed it may be refused.
const unstuckWithin = 10 * time.Second

func (l *life) checkStatus(r *request) rule {
	if r.browser < 0 || cmp.Or(r.idAfter, idOf(r.token)) != l.id || r.panics || r.status == http.StatusOK || r.metOutage() {
		return ""
	}
	tokenChanged := l.any(func(other *request) bool {
		changes := other.tried(opLogin) || r.id == "" && (other.tried(opRotate) || other.setsCookie)
		return other != r && changes && other.acting.Before(r.done) && other.done.After(r.arrived.Add(-unstuckWithin))
	})
	if r.status == http.StatusConflict && (tokenChanged || cmp.Or(r.id, r.idAfter) != "" && l.mayHaveEnded(r.done)) {
		return ""
	}
	return stuck
}

func (l *life) checkWatch(r *request, ended time.Time) rule {
	if !r.tried(opWatch) || r.id != l.id {
		return ""
	}
	login := func(asAnother bool) bool {
		return l.any(func(login *request) bool {
			return l.replacing(login) && (login.user != "" && login.user != login.item) == asAnother && login.acting.Before(r.acted) && login.acted.After(r.readAfter())
		})
	}
	var right bool
	switch {
	case r.cause == nil:
		right = ended.IsZero() || r.acted.Sub(ended) < 3*watchInterval || r.metOutage()
	case errors.Is(r.cause, sojourn.ErrEnded):
		right = l.mayHaveEnded(r.acted) || login(true)
	default:
		right = login(false) || login(true) && r.bodyTime > 0
	}
	if !right {
		return wrongWatch
	}
	return ""
}

func (l *life) checkSecrets(r *request) rule {
	if _, secret, ok := strings.Cut(r.cookie, "."); ok && l.stored[secret] {
		return leakedSecret
	}
	// A login starts from the defaults, unless another request gets in before its cookie leaves.
	remembers := func(other *request) bool {
		return other.remembers() && other.acting.Before(r.done) && other.done.After(r.acting)
	}
	if r.weakCookie || r.op == opLogin && r.err == nil && r.lasting && r.idAfter == l.id && !l.any(remembers) {
		return weakened
	}
	return ""
}
