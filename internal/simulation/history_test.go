package simulation

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sojourn/sojourn"
)

// Who makes a request, beside the browsers, which count from 0.
const (
	thief  = -1
	nobody = -2
)

// request is one request, and all that was seen of it.
type request struct {
	plan
	browser   int
	server    *server
	token     string   // in its cookie
	tokenFrom *request // whose response had put that in the jar

	// Its times, in order. Those of steps that it never reached are zero.
	sent, arrived, asked, loaded, acting, acted, answering, done, landed time.Time

	// What the handler found.
	session   *sojourn.Session
	id, user  string
	keys, log []string

	// What came of it.
	err                error
	taken              bool
	cached             string // the owner of what a cache gave
	cause              error  // of the end of its watch
	idAfter, userAfter string
	lasting            bool // its cookie outlasts the browser
	status             int  // 0 if no response left
	setsCookie         bool
	cookie             string
	weakCookie         bool
	overwrote          *request // whose cookie its own replaced in the jar
	note               string
}

const idSize = 26

func idOf(token string) string { return token[:min(len(token), idSize)] }

// ok reports whether the server has acknowledged the request.
func (r *request) ok() bool { return r.err == nil && (r.status == http.StatusOK || r.op == opRevoke) }

// foundNothing reports whether the handler was told that its cookie opens no session.
func (r *request) foundNothing() bool { return r.token != "" && !r.loaded.IsZero() && r.id == "" }

// metOutage reports whether any call to the store failed, on its server, while it ran.
func (r *request) metOutage() bool { return r.server.faults.failedBetween(r.arrived, r.done) }

func (r *request) tried(kind op) bool { return r.op == kind && !r.acting.IsZero() }

// history is all that happened in a world.
type history struct {
	start     time.Time
	userLimit int

	mu        sync.Mutex
	requests  []*request
	stored    map[string]bool // what looks like a secret, in any record or error
	plaintext bool            // a record was stored unencrypted
	byID      map[string]*life
	leftOver  []string // the keys that outlasted every timeout
}

func (h *history) add(r *request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, r)
}

func (h *history) noteText(text []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	run := 0
	for i, c := range text {
		if run++; (c < 'A' || c > 'Z') && (c < '2' || c > '7') {
			run = 0
		}
		if run >= idSize {
			h.stored[string(text[i+1-idSize:i+1])] = true
		}
	}
}

func (h *history) notePlaintext() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.plaintext = true
}

// loggedInSince reports whether a session has been loaded and logged in since some time.
func (h *history) loggedInSince(id string, since time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.requests, func(r *request) bool {
		return r.op == opLogin && r.ok() && r.id == id && r.arrived.After(since)
	})
}

// story returns the requests about a session that lead up to one, a line each.
func (h *history) story(about []*request, last *request) string {
	about = slices.DeleteFunc(slices.Clone(about), func(r *request) bool {
		plain := !r.setsCookie && r.err == nil && r.id != "" && r.op != opLogin && r.op != opLogout && r.op != opRotate && r.op != opHear
		return r != last && (r.sent.After(last.done) || plain && r.done.Before(last.sent.Add(-time.Minute)))
	})
	if i := slices.Index(about, last); i > 15 {
		about = about[i-15:]
	}
	// Ids and tokens go by short names, which shows no secret either.
	names := map[string]string{"": "-"}
	name := func(kind, text string) string {
		if names[text] == "" {
			names[text] = fmt.Sprint(kind, len(names))
		}
		return names[text]
	}
	token := func(t string) string { return name("S", idOf(t)) + "." + name("t", t) }
	at := func(t time.Time) string { return fmt.Sprintf("%.3f", t.Sub(h.start).Seconds()) }

	var out strings.Builder
	for _, r := range about[:min(len(about), 24)] {
		who := cmp.Or(map[int]string{thief: "thief", nobody: "server"}[r.browser], fmt.Sprint("browser ", r.browser))
		mark := map[bool]string{true: ">", false: " "}[r == last]
		fmt.Fprintf(&out, "\n%s %s %s: %s", mark, at(r.sent), who, r.op)
		if r.op == opLogin || r.op == opRevoke || r.op == opTake {
			fmt.Fprint(&out, " ", r.item)
		}
		if r.browser != nobody {
			fmt.Fprintf(&out, " with %s; at %s finds %s %s", token(r.token), at(r.asked), name("S", r.id), r.user)
		}
		if r.acted.Sub(r.loaded) > time.Second || r.op == opLogin && !r.acted.IsZero() {
			fmt.Fprintf(&out, "; acts %s to %s", at(r.acting), at(r.acted))
		}
		fmt.Fprintf(&out, "; ends %s with %d %s", at(r.done), r.status, r.note)
		if err := cmp.Or(r.err, r.cause); err != nil {
			fmt.Fprintf(&out, "(%s)", err.Error()[strings.LastIndex(err.Error(), ": ")+1:])
		}
		switch {
		case r.setsCookie && r.landed.IsZero():
			fmt.Fprintf(&out, "; cookie %s, lost", token(r.cookie))
		case r.setsCookie:
			fmt.Fprintf(&out, "; cookie %s, lands %s", token(r.cookie), at(r.landed))
		}
	}
	return out.String()
}
