package simulation

import (
	"cmp"
	"slices"
	"time"
)

// transit is how long a response may take, from its login or from leaving the server,
// before the documentation counts it as lost.
const transit = 5 * time.Second

// life is what a history says of one session. It knows nothing of records: only what
// the documentation lets an observer conclude.
type life struct {
	*history
	id       string
	requests []*request // that have to do with it, by when they were sent
}

func (h *history) lives() (all []*life) {
	slices.SortStableFunc(h.requests, func(a, b *request) int { return a.sent.Compare(b.sent) })
	h.byID = map[string]*life{}
	for _, r := range h.requests {
		for _, id := range []string{idOf(r.token), r.id, r.idAfter, idOf(r.cookie)} {
			if id == "" {
				continue
			}
			l := h.byID[id]
			if l == nil {
				l = &life{history: h, id: id}
				h.byID[id], all = l, append(all, l)
			}
			if !slices.Contains(l.requests[max(0, len(l.requests)-1):], r) {
				l.requests = append(l.requests, r)
			}
		}
	}
	return all
}

func (l *life) any(is func(*request) bool) bool { return slices.ContainsFunc(l.requests, is) }

// loginAs returns a test for the logins that may have bound the session to a user.
func (l *life) loginAs(user string) func(*request) bool {
	return func(r *request) bool {
		return r.tried(opLogin) && r.item == user && (r.idAfter == l.id || r.err != nil && idOf(r.token) == l.id)
	}
}

// replacing reports whether r is a login that may have barred the session's tokens.
func (l *life) replacing(r *request) bool { return r.tried(opLogin) && r.id == l.id }

// mayHaveEnded reports whether a logout, a revocation, a limit or a timeout can have
// ended the session by some time.
func (l *life) mayHaveEnded(t time.Time) bool {
	loggedOut := l.any(func(r *request) bool { return r.tried(opLogout) && idOf(r.token) == l.id && !r.acting.After(t) })
	return loggedOut || l.mayHaveTimedOut(t) || slices.ContainsFunc(users, func(user string) bool {
		i := slices.IndexFunc(l.requests, l.loginAs(user))
		return i >= 0 && (l.mayBeRevoked(user, l.requests[i].sent, t) || l.mayBePastLimit(user, l.requests[i].sent, t))
	})
}

func (l *life) mayBeRevoked(user string, from, to time.Time) bool {
	return slices.ContainsFunc(l.history.requests, func(r *request) bool {
		return r.op == opRevoke && r.item == user && r.done.After(from) && !r.sent.After(to)
	})
}

func (l *life) mayBePastLimit(user string, from, to time.Time) bool {
	newer := 0
	for _, r := range l.history.requests {
		if r.tried(opLogin) && r.item == user && (r.idAfter != l.id || r.err != nil) && r.acted.After(from) && !r.acting.After(to) {
			newer++
			// One that could not go on with its own session has moved that up the user's list too.
			if r.token != "" && idOf(r.token) != r.idAfter && idOf(r.token) != l.id && (r.id != "" || r.beforeAsking > 0 || r.beforeActing > 0 || r.bodyTime > 0) {
				newer++
			}
		}
	}
	return newer >= l.userLimit
}

// span is a time during which the session was surely being used.
type span struct{ from, to time.Time }

// uses returns the uses that the store is sure to know of, in order. The first is the
// session's start.
func (l *life) uses() (all []span) {
	for _, r := range l.requests {
		switch {
		case r.id != l.id && r.idAfter == l.id && len(all) == 0:
			all = append(all, span{r.acting, r.acting})
		case r.id == l.id && r.op != opHear && !r.metOutage():
			use := span{r.asked, r.asked.Add(r.bodyTime)}
			for _, login := range l.requests {
				// Once a login has cut the request off, its body is no use.
				if l.replacing(login) && login != r && login.acted.After(r.readAfter()) {
					use.to = minTime(use.to, maxTime(use.from, login.acting.Add(-time.Minute)))
				}
			}
			all = append(all, use)
		}
	}
	slices.SortFunc(all, func(a, b span) int { return a.from.Compare(b.from) })
	return all
}

func (l *life) mayHaveTimedOut(t time.Time) bool {
	uses := l.uses()
	if len(uses) == 0 {
		return true
	}
	// A touch takes some calls to reach the store, and the session can time out meanwhile.
	const onItsWay = 10 * slowestCall
	start, last := uses[0].from, uses[0].to
	for _, u := range append(uses, span{t, t}) {
		now := minTime(u.from, t)
		for _, r := range l.requests {
			if r.op == opLogin && r.err == nil && r.idAfter == l.id && r.acted.Before(now) {
				start = maxTime(start, r.acting)
			}
		}
		idle, lifetime := l.shortestTimeouts(now)
		if l.surelyRemembered(last, now) {
			idle, lifetime = remembered, remembered
		}
		if now.Sub(last) > idle-onItsWay || now.Sub(start) > lifetime-onItsWay {
			return true
		}
		if u.from.Before(t) {
			last = maxTime(last, u.to)
		}
	}
	return false
}

// shortestTimeouts returns the shortest of the servers that the session had met by some time.
func (l *life) shortestTimeouts(t time.Time) (idle, lifetime time.Duration) {
	idle, lifetime = longestIdle, longestLifetime
	for _, r := range l.requests {
		if r.server != nil && !r.arrived.After(t) {
			idle, lifetime = min(idle, cmp.Or(r.server.idle, idle)), min(lifetime, r.server.lifetime)
		}
	}
	return idle, lifetime
}

func (r *request) remembers() bool {
	return r.tried(opLogin) && r.remember || r.tried(opRemember) && r.user != ""
}

// surelyRemembered reports whether Remember held throughout some time.
func (l *life) surelyRemembered(from, to time.Time) bool {
	return l.any(func(r *request) bool {
		return r.remembers() && r.ok() && r.idAfter == l.id && r.done.Before(from.Add(time.Minute)) && r.done.Before(to) &&
			!l.any(func(login *request) bool {
				return login != r && login.tried(opLogin) && login.acted.After(r.acting) && login.acting.Before(to)
			})
	})
}

// endedBy returns when the end of the session had been reported, or the zero time.
func (l *life) endedBy() (first time.Time) {
	note := func(t time.Time) {
		if first.IsZero() || t.Before(first) {
			first = t
		}
	}
	for _, r := range l.requests {
		switch {
		case r.op == opHear:
			note(r.done)
		case r.tried(opLogout) && r.id == l.id && r.err == nil:
			note(r.acted)
		case r.tried(opLogin) && r.err == nil && r.idAfter == l.id:
			for _, revoke := range l.history.requests {
				if revoke.op == opRevoke && revoke.item == r.item && revoke.ok() && revoke.sent.After(r.acted) {
					note(revoke.done)
				}
			}
		}
	}
	return first
}

// lostLogin returns whether a request's token was barred by a login whose cookie the
// browser had not got when it sent the request, or had lost again.
//
// If patient is set, the login must also have been overdue when the request arrived.
func (l *life) lostLogin(r *request, patient bool) bool {
	return l.any(func(login *request) bool {
		overdue := r.arrived.Sub(login.acting) >= transit-time.Millisecond
		missing := login.landed.IsZero() && (login.status != 0 || login.done.After(r.sent)) || login.landed.After(r.sent) || overwritten(login, r)
		// A slow handler sends no cookie for a session that has ended meanwhile.
		missing = missing || login.op == opLogin && login.err == nil && login.idAfter != "" && !login.setsCookie && l.byID[login.idAfter].mayHaveEnded(login.done)
		return login != r && l.replacing(login) && login.acting.Before(r.loaded) && missing && (overdue || !patient)
	})
}

// takenOver reports whether a request's token was rotated, and a thief has since been
// in the session with another. A rotation leaves one client, and cannot tell which is right.
// So can the spares that a thief is sent push the browser's out of the record.
func (l *life) takenOver(r *request) bool {
	return r.tokenFrom != nil && l.any(func(theft *request) bool {
		return theft.browser == thief && theft.id == l.id && theft.setsCookie && theft.done.After(r.tokenFrom.answering) && theft.asked.Before(r.loaded)
	}) || l.any(func(rotation *request) bool {
		return rotation.tried(opRotate) && rotation.token == r.token && l.any(func(theft *request) bool {
			return theft.browser == thief && theft.id == l.id && theft.token != r.token && theft.loaded.After(rotation.acting) && theft.asked.Before(r.loaded)
		})
	})
}

// overwritten reports whether a login's cookie had been replaced in the jar, when r was
// sent, by an older one that was already on its way.
func overwritten(login, r *request) bool {
	for by := r.tokenFrom; by != nil && login.setsCookie && by.landed.After(login.landed); by = by.overwrote {
		// A login's cookie leaves unchecked if the store cannot be asked.
		if by.answering.Before(login.acted.Add(slowestCall)) || by.op == opLogin && by.metOutage() {
			return true
		}
	}
	return false
}

// staleCookie reports whether a request's token came in a response that a newer cookie
// had overtaken, and that was either overdue or only sent the token again for its expiry.
func staleCookie(r *request) bool {
	by := r.tokenFrom
	if by == nil || by.overwrote == nil || !by.overwrote.landed.After(by.answering) {
		return false
	}
	return by.landed.Sub(by.answering) > transit || by.cookie == by.token
}

func minTime(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func maxTime(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
