package main

import (
	"context"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
)

// variations each change one thing in the usual load.
var variations = []struct {
	name string
	vary func(*load)
}{
	{"1 key of 100 bytes", func(l *load) { l.shape = shape{keys: 1, size: 100} }},
	{"200 keys", func(l *load) { l.keys = 200 }},
	{"16 KiB", func(l *load) { l.size, l.sessions = 2<<10, 512 }},
	{"256 KiB", func(l *load) { l.size, l.sessions = 32<<10, 128 }},
	{"structs", func(l *load) { l.structs = true }},
	{"8 callers", func(l *load) { l.callers = 8 }},
	{"48 callers, 11 keys", func(l *load) { l.callers, l.keys = 48, 11 }},
	{"1,024 callers", func(l *load) { l.callers = 1024 }},
	{"one hot session", func(l *load) { l.sessions = 1 }},
	{"10,000 sessions", func(l *load) { l.sessions = 10_000 }},
	{"encryption", func(l *load) {
		l.options = &sojourn.Options{Transforms: []sojourn.Transform{must(sojourn.NewKeyRing(make([]byte, 32)))}}
	}},
	{"listeners on", func(l *load) { l.prepare = listen }},
}

func listen(m *sojourn.Manager) { m.OnEnd(func(context.Context, sojourn.Ended) error { return nil }) }

func wideSuite() {
	heading("Other loads, through the middleware", "Server and load", "Read", "Read, then write")
	show := func(name string, l load, start func(*rig) site) {
		row(name, func(r *rig) {
			at := start(r)
			at.ours = at.ours[:1]
			b := l.run(r, name, at)[0]
			cells(name, b.first.String(), b.second.String())
		})
	}
	for _, s := range servers {
		if s.name == "Redis" || s.name == "Sentinel" {
			continue // They run Valkey's code.
		}
		for _, v := range variations {
			l := usualLoad
			v.vary(&l)
			show(s.name+", "+v.name, l, s.start)
		}
	}
	show("Valkey, TLS", usualLoad, func(r *rig) site { return standalone(r, testserver.RedisOptions{TLS: true}) })
	show("Valkey, 1 ms away", usualLoad, func(r *rig) site { return servers[0].start(r).away(distance) })
}
