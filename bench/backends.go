package main

import (
	"fmt"

	"github.com/alexedwards/scs/v2"

	"github.com/sojourn/sojourn"
)

// load is one workload through the middleware.
type load struct {
	shape
	callers, sessions int
	options           *sojourn.Options
	prepare           func(*sojourn.Manager)
	scs               []func(*scs.SessionManager)
}

var usualLoad = load{shape: usual, callers: 64, sessions: 2048}

func (l load) subjects(r *rig, at site) (all []subject) {
	a := newApp(l.shape)
	for _, route := range at.ours {
		m := r.manager(route.dsn, l.options)
		if l.prepare != nil {
			l.prepare(m)
		}
		name := "Sojourn"
		if route.client != "" {
			name += " (" + route.client + ")"
		}
		all = append(all, onSojourn(name, a, m))
	}
	return append(all, at.peers(a, l.scs...)...)
}

// bar is a row of two results.
type bar struct {
	name          string
	first, second result
}

func (l load) run(r *rig, name string, at site) (bars []bar) {
	crowds := gatherAll(l.subjects(r, at), l.sessions)
	reads, writes := compare(crowds, pathRead, l.callers), compare(crowds, pathWrite, l.callers)
	for i, read := range reads {
		bars = append(bars, bar{name + read.subject[len("Sojourn"):], read, writes[i]})
	}
	return bars
}

func backendsSuite() {
	heading("Through the middleware, 64 callers", "Server", "Read", "Read, then write", "Aim")
	for _, s := range servers {
		row(s.name, func(r *rig) {
			for _, b := range usualLoad.run(r, s.name, s.start(r)) {
				cells(b.name, b.first.String(), b.second.String(), fmt.Sprintf("%g×, %g×", s.read, s.write))
			}
		})
	}
}

func loneSuite() {
	heading("A lone caller", "Server", "Read", "Read, then write")
	l := usualLoad
	l.callers = 1
	for _, s := range servers {
		row(s.name, func(r *rig) {
			for _, b := range l.run(r, s.name, s.start(r)) {
				cells(b.name, b.first.String(), b.second.String())
			}
		})
	}
}
