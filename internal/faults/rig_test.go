//go:build linux || darwin

package faults

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A rig is the application's processes on one server, and their history.
type rig struct {
	*history
	t         *testing.T
	server    *server
	config    appConfig
	processes []*process
	serial    atomic.Int64
	// grace is how long the audit waits for ends to be delivered.
	grace time.Duration
}

// newRig starts n processes, or one on a store that serves no more. adjust, if
// not nil, changes each one's configuration.
func newRig(t *testing.T, s *server, dsn string, n int, adjust func(i int, c *appConfig)) *rig {
	t.Helper()
	r := &rig{history: new(history), t: t, server: s, config: appConfig{DSN: dsn, Name: "t" + strings.ToLower(rand.Text()[:8])}, grace: patience}
	if s.exclusive {
		n = 1
	}
	for i := range n {
		p := &process{config: r.config, history: r.history}
		if adjust != nil {
			adjust(i, &p.config)
		}
		r.processes = append(r.processes, p)
	}
	t.Cleanup(func() {
		r.stop()
		if logs := r.logs(); t.Failed() {
			t.Logf("seed %d; the application's log ends:\n%s", seed, logs[max(0, len(logs)-3000):])
		}
	})
	r.start()
	return r
}

// start starts the processes at once, as a deploy does.
func (r *rig) start() {
	r.t.Helper()
	errs := make([]error, len(r.processes))
	spread(len(errs), len(errs), func(i int) { errs[i] = r.processes[i].start() })
	must(r.t, errors.Join(errs...))
}

func (r *rig) stop() {
	for _, p := range r.processes {
		if err := p.kill(); err != nil {
			r.t.Error(err)
		}
	}
}

// A browser holds a session's cookie.
type browser struct {
	site  site
	token string
	user  string // whom it logs in as
}

func (r *rig) unique(prefix string) string { return fmt.Sprint(prefix, r.serial.Add(1)) }

// do sends an order to a process, counted round, and records the event.
func (r *rig) do(process int, b browser, o order) *event {
	return r.doContext(context.Background(), process, b, o)
}

func (r *rig) doContext(ctx context.Context, process int, b browser, o order) *event {
	switch o.Op {
	case opCreate, opSet, opUpdate:
		o.Item = r.unique("i")
	case opLogin:
		o.Item = b.user
	case opRevoke:
		o.Item, b.token = b.user, ""
	}
	e := &event{order: o, site: b.site, process: process % len(r.processes), token: b.token, start: time.Now()}
	if err := r.send(ctx, e); err != nil {
		e.status, e.text, e.view, e.setCookie, e.issued = 0, err.Error(), view{}, false, ""
	}
	e.end = time.Now()
	r.record(e)
	return e
}

func (r *rig) send(ctx context.Context, e *event) error {
	url, urlErr := r.processes[e.process].url("/" + string(e.site) + "/do")
	body, bodyErr := json.Marshal(e.order)
	method := http.MethodPost
	if e.Op == opRead {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err := errors.Join(urlErr, bodyErr, err); err != nil {
		return err
	}
	if e.token != "" {
		request.AddCookie(&http.Cookie{Name: r.config.cookie(e.site), Value: e.token})
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	for _, cookie := range response.Cookies() {
		e.setCookie, e.issued = true, cookie.Value
	}
	if e.status = response.StatusCode; e.ok() {
		return json.Unmarshal(body, &e.view)
	}
	e.text = string(body)
	return nil
}

// insist repeats an order until it is answered with something other than an error.
func (r *rig) insist(process int, b browser, o order) (e *event) {
	if !eventually(func() bool { e = r.do(process, b, o); return !e.failed() }) {
		r.t.Errorf("%v keeps failing", e)
	}
	return e
}

// open starts a session on the ith site, counted round, and logs it in as a user of its own if asked.
func (r *rig) open(i int, o order, login bool) browser {
	b := browser{site: sites[i%len(sites)], user: r.unique("user-")}
	o.Op = opCreate
	if b.token = r.insist(i/2, b, o).issued; login {
		e := r.insist(i/2, b, order{Op: opLogin, Lifetime: o.Lifetime})
		// A try that failed may have replaced the token, or a cleaner may have been quicker.
		if e.refused() || e.ok() && idOf(e.issued) != idOf(b.token) {
			return r.open(i, o, login)
		}
		b.token = e.issued
	}
	return b
}

// populate opens n sessions, on both sites, half of them logged in.
func (r *rig) populate(n int) []browser {
	browsers := make([]browser, n)
	spread(8, n, func(i int) { browsers[i] = r.open(i, order{}, i%4 >= 2) })
	return browsers
}

// visit sends an order for each browser at once, and returns the events.
func (r *rig) visit(browsers []browser, o order) []*event {
	events := make([]*event, len(browsers))
	spread(len(browsers), len(browsers), func(i int) { events[i] = r.do(i/4, browsers[i], o) })
	return events
}

// progress waits for n more requests to end.
func (r *rig) progress(n int) {
	r.t.Helper()
	n += r.length()
	await(r.t, "the workload to get on", func() bool { return r.length() >= n })
}

// usage returns the most that any process holds.
func (r *rig) usage() (most usage) {
	r.t.Helper()
	for _, p := range r.processes {
		u, err := ask[usage](p, "/usage")
		must(r.t, err)
		most = usage{max(most.Heap, u.Heap), max(most.Goroutines, u.Goroutines), max(most.Descriptors, u.Descriptors)}
	}
	return most
}

// noFailureSince fails the test if a request that began after a time met an error.
func (r *rig) noFailureSince(since time.Time) {
	r.t.Helper()
	if failed := r.where(func(e *event) bool { return e.failed() && e.start.After(since) }); len(failed) > 0 {
		r.t.Errorf("%d requests failed, such as %v", len(failed), failed[:min(3, len(failed))])
	}
}

// records returns all that the store has for the application.
func (r *rig) records() (records [][]byte) {
	r.t.Helper()
	for _, s := range sites {
		await(r.t, "a listing of the store", func() bool {
			found, err := ask[[][]byte](r.processes[0], "/"+string(s)+"/raw")
			records = append(records, found...)
			return err == nil
		})
	}
	return records
}

func (r *rig) cleanUp() {
	for _, p := range r.processes {
		for _, s := range sites {
			_, _ = ask[bool](p, "/"+string(s)+"/cleanup") // What it fails to do shows in the history.
		}
	}
}

// audit follows the last fault. It waits for the listeners, tries each session's
// newest token, and each token of an ended one, and then runs the checker.
func (r *rig) audit() violations {
	r.t.Helper()
	for deadline := time.Now().Add(r.grace); slices.ContainsFunc(r.lives(), (*life).unheard) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	lives := r.lives()
	spread(8, len(lives), func(i int) {
		tokens := lives[i].tokens()
		if lives[i].ending() == nil {
			tokens = tokens[len(tokens)-1:]
		}
		for j, token := range tokens {
			r.insist(i+j, browser{site: lives[i].created.site, token: token}, order{Op: opRead})
		}
	})
	stored := bytes.Join(r.records(), []byte("\n"))
	for _, name := range r.server.files() {
		content, _ := os.ReadFile(name) // Its free pages too. A log may have just gone.
		stored = append(stored, content...)
	}
	return check(r.history, stored, r.server.password)
}

// verify fails the test unless the audit finds every promise kept.
func (r *rig) verify() {
	r.t.Helper()
	for rule, found := range r.audit() {
		r.t.Errorf("%s: broken %d times:\n%s", rule, len(found), strings.Join(found[:min(5, len(found))], "\n"))
	}
	lives := r.lives()
	ended := slices.DeleteFunc(slices.Clone(lives), func(l *life) bool { return l.ending() == nil })
	r.t.Logf("checked: %d requests (%d failed), %d sessions (%d logged out or revoked)",
		r.length(), len(r.where((*event).failed)), len(lives), len(ended))
}
