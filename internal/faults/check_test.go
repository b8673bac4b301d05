//go:build linux || darwin

package faults

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A rule is a part of a promise that a history can break.
type rule string

const (
	ruleKept     rule = "promise 1: an acknowledged write is kept"
	ruleOnce     rule = "promise 1: Update and Take are atomic, and happen once"
	ruleFinal    rule = "promise 2: an ended session stays ended"
	ruleOutage   rule = "promise 3: an outage is an error, never a logout"
	ruleNoSecret rule = "promise 4: no token or password is stored or shown"
	ruleHeard    rule = "listeners hear of each end, and of nothing else"
)

// violations holds what was found against each rule.
type violations map[rule][]string

func (v violations) add(r rule, format string, args ...any) {
	v[r] = append(v[r], fmt.Sprintf(format, args...))
}

// check compares a history with the promises. stored is all that the store holds.
func check(h *history, stored []byte, password string) violations {
	v := violations{}
	events := h.where(func(*event) bool { return true })
	for _, e := range events {
		v.checkAnswer(e)
	}
	for _, l := range h.lives() {
		v.checkFinality(l)
		v.checkNoRepeats(l)
		if !l.shaky() {
			v.checkRefusals(l)
			v.checkKeys(l)
			v.checkLog(l)
			v.checkDeliveries(l)
		}
	}
	v.checkSecrets(events, password, map[string]string{"the store": string(stored), "a log": h.logs()})
	return v
}

func (v violations) checkAnswer(e *event) {
	issues := e.Op == opCreate || e.Op == opLogin
	// A rotation's token may be sent again, and a login's also leaves with an error.
	sameSession := e.issued != "" && idOf(e.issued) == idOf(e.token) && e.issued != e.token
	allowed := e.ok() && (issues || sameSession || e.Op == opRotate || e.Op == opLogout) || e.Op == opLogin && e.issued != ""
	switch {
	case e.failed() && e.status != 0 && e.status != http.StatusServiceUnavailable:
		v.add(ruleOutage, "%v is no 503", e)
	case e.setCookie && !allowed:
		v.add(ruleOutage, "%v touched the cookie", e)
	case e.ok() && issues && e.issued == "":
		v.add(ruleKept, "%v sent no token", e)
	}
}

func (v violations) checkFinality(l *life) {
	ending, shaky := l.ending(), l.shaky()
	for _, e := range l.events {
		if !e.found() {
			continue
		}
		if ending != nil && ending.end.Before(e.start) {
			v.add(ruleFinal, "%v found %s after %v", e, l.id, ending)
		}
		if len(l.deliveries) > 0 && l.deliveries[0].at.Before(e.start) {
			v.add(ruleFinal, "%v found %s after listeners had heard of its end", e, l.id)
		}
		for _, earlier := range l.events {
			if earlier.token != e.token || !earlier.end.Before(e.start) {
				continue
			}
			// A logout that finds no session may repeat one that failed, and counts too.
			loggedOut := earlier.Op == opLogout && earlier.ok() && earlier != ending
			// Clocks that differ also differ on when a rotated token lapses.
			turnedAway := earlier.refused() && !shaky && (l.skew == 0 || !l.mayBeReplaced(earlier, opRotate))
			replaced := earlier.Op == opLogin && earlier.ok() && !shaky
			if loggedOut || turnedAway || replaced {
				v.add(ruleFinal, "%v found %s with the same token as %v", e, l.id, earlier)
			}
		}
	}
}

func (v violations) checkRefusals(l *life) {
	for _, e := range l.events {
		startedAnew := e.Op == opLogin && e.ok() && idOf(e.issued) != l.id
		if (e.refused() || startedAnew) && !l.mayHaveEnded(e.end) && !l.mayBeReplaced(e, opLogin) && !l.mayHaveLapsed(e) {
			v.add(ruleOutage, "%v lost %s, which nothing had ended", e, l.id)
		}
	}
}

// mayHaveLapsed reports whether e's token can have outlived a rotation's grace.
func (l *life) mayHaveLapsed(e *event) bool {
	const grace = 30 * time.Second
	then := *e
	then.end = e.end.Add(l.skew - grace)
	return l.mayBeReplaced(&then, opRotate)
}

// A sighting is a session's content at some moment within a span.
type sighting struct {
	view
	span
	by fmt.Stringer
}

func (d delivery) String() string { return fmt.Sprintf("[delivery %d]", d.attempt) }

func (l *life) sightings() (all []sighting) {
	for _, e := range l.events {
		if e.found() {
			all = append(all, sighting{e.view, span{e.start, e.end}, e})
		}
	}
	// Listeners get the last state: no write may succeed after it.
	last := time.Now()
	for _, d := range l.deliveries {
		all = append(all, sighting{d.view, span{last, last}, d})
	}
	return all
}

func (v violations) checkKeys(l *life) {
	takes, sightings := map[string][]*event{}, l.sightings()
	for _, e := range l.all(opTake) {
		takes[e.Item] = append(takes[e.Item], e)
	}
	for _, set := range l.all(opCreate, opSet) {
		takes := takes[set.Item]
		mayBeTaken := func(t time.Time) bool {
			return slices.ContainsFunc(takes, func(e *event) bool { return e.mayPrecede(t) && (e.failed() || e.view.Taken) })
		}
		winners := slices.DeleteFunc(slices.Clone(takes), func(e *event) bool { return !e.view.Taken })
		if len(winners) > 1 {
			v.add(ruleOnce, "%v all took one value of %s", winners, l.id)
		}
		for _, e := range takes {
			if e.ok() && set.doneBefore(e.start) && !mayBeTaken(e.end) {
				v.add(ruleKept, "%v found nothing of %v in %s", e, set, l.id)
			}
		}
		for _, s := range sightings {
			switch has := slices.Contains(s.Keys, set.Item); {
			case !has && set.doneBefore(s.from) && !mayBeTaken(s.to):
				v.add(ruleKept, "%v lacks %v in %s", s.by, set, l.id)
			case has && len(winners) > 0 && winners[0].doneBefore(s.from):
				v.add(ruleKept, "%v still has what %v took from %s", s.by, winners[0], l.id)
			case has && set.refused():
				v.add(ruleFinal, "%v has %v, which was refused, in %s", s.by, set, l.id)
			}
		}
	}
	for _, login := range l.all(opLogin) {
		for _, s := range sightings {
			if login.doneBefore(s.from) && idOf(login.issued) == l.id && s.User != login.Item {
				v.add(ruleKept, "%v lacks %v in %s", s.by, login, l.id)
			}
		}
	}
}

// checkLog relies on Updates that only append: all sightings are then prefixes of one log.
func (v violations) checkLog(l *life) {
	sightings, updates := l.sightings(), l.all(opUpdate)
	var longest []string
	for _, s := range sightings {
		if len(s.Log) > len(longest) {
			longest = s.Log
		}
	}
	for _, s := range sightings {
		if !slices.Equal(s.Log, longest[:len(s.Log)]) {
			v.add(ruleOnce, "%v has the log %v of %s, and another has %v", s.by, s.Log, l.id, longest)
		}
		has := setOf(s.Log)
		for _, e := range updates {
			switch {
			case !has[e.Item] && e.doneBefore(s.from):
				v.add(ruleKept, "%v lacks %v in %s", s.by, e, l.id)
			case has[e.Item] && e.refused():
				v.add(ruleFinal, "%v has %v, which was refused, in %s", s.by, e, l.id)
			}
		}
	}
}

// checkNoRepeats holds even where the server forgets.
func (v violations) checkNoRepeats(l *life) {
	for _, s := range l.sightings() {
		if len(setOf(s.Log)) < len(s.Log) {
			v.add(ruleOnce, "%v has an Update twice in the log %v of %s", s.by, s.Log, l.id)
		}
	}
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (v violations) checkDeliveries(l *life) {
	attempts := map[int]bool{}
	for _, d := range l.deliveries {
		if !l.mayHaveEnded(d.at) {
			v.add(ruleHeard, "listeners heard of the end of %s, which nothing had ended", l.id)
		}
		if attempts[d.attempt] {
			v.add(ruleHeard, "two cleaners made attempt %d for %s", d.attempt, l.id)
		}
		attempts[d.attempt] = true
	}
	if l.unheard() {
		v.add(ruleHeard, "no listener heard of the end of %s", l.id)
	}
}

// unheard reports whether listeners are still owed the session's end. One with
// a lifetime of its own is meant to run out before the audit is over.
func (l *life) unheard() bool {
	return l.created.site == heard && len(l.deliveries) == 0 && !l.shaky() && (l.ending() != nil || l.created.Lifetime != 0)
}

// secretSize is the length of the part of a token after the id.
const secretSize = 26

var base32Runs = regexp.MustCompile(fmt.Sprintf("[A-Z2-7]{%d,}", secretSize))

func (v violations) checkSecrets(events []*event, password string, places map[string]string) {
	secrets := map[string]bool{}
	var texts strings.Builder
	for _, e := range events {
		if _, secret, ok := strings.Cut(e.issued, "."); ok {
			if secrets[secret] = true; len(secret) != secretSize {
				v.add(ruleNoSecret, "the checker cannot search for a secret of %d characters", len(secret))
			}
		}
		texts.WriteString(e.text)
	}
	places["an error"] = texts.String()
	for place, text := range places {
		if password != "" && strings.Contains(text, password) {
			v.add(ruleNoSecret, "%s has the password", place)
		}
		for _, run := range base32Runs.FindAllString(text, -1) {
			for ; len(run) >= secretSize; run = run[1:] {
				if secrets[run[:secretSize]] {
					v.add(ruleNoSecret, "%s has a token", place)
				}
			}
		}
	}
}
