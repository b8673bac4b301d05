package main

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/sojourn/sojourn/internal/testserver"
)

// race holds requests between their load and their write.
type race struct {
	crowd         *crowd
	loaded, write *sync.WaitGroup
}

const pathSlowSet = "/slow-set"

func (r *race) serve(v values, path, key string) string {
	value := v.get(key)
	switch path {
	case pathSlowSet:
		r.loaded.Done()
		r.write.Wait()
		v.set(key, "set")
	case pathLogout:
		v.logOut()
	}
	return value
}

func (r *race) send(path, key, cookie string) string {
	call, stop := r.crowd.newCaller()
	defer stop()
	return string(call(path, key, cookie).body)
}

// slowSets has n requests load a session, runs meanwhile, and then has each set a
// key of its own.
func (r *race) slowSets(n int, cookie string, meanwhile func()) {
	r.loaded.Add(n)
	r.write.Add(1)
	var done sync.WaitGroup
	for i := range n {
		done.Go(func() { r.send(pathSlowSet, "slow"+strconv.Itoa(i), cookie) })
	}
	r.loaded.Wait()
	meanwhile()
	r.write.Done()
	done.Wait()
}

// racesSuite counts what each library loses when requests overlap in one process.
func racesSuite() {
	const n = 50
	heading("Overlapping requests, on Valkey", "Subject", "Parallel writes to different keys that are kept", "Logouts that a slow request undoes")
	row("Valkey", func(rg *rig) {
		at, a := standalone(rg, testserver.RedisOptions{}), newApp(usual)
		r := &race{loaded: new(sync.WaitGroup), write: new(sync.WaitGroup)}
		a.script = r.serve
		for _, r.crowd = range gatherAll(append([]subject{onSojourn("Sojourn", a, rg.manager(at.ours[0].dsn, nil))}, at.peers(a)...), 1+n) {
			kept, undone, shared := 0, 0, r.crowd.visitors[n].cookie
			r.slowSets(n, shared, func() {})
			for i, v := range r.crowd.visitors[:n] {
				if r.send(pathRead, "slow"+strconv.Itoa(i), shared) == "set" {
					kept++
				}
				r.slowSets(1, v.cookie, func() { r.send(pathLogout, "", v.cookie) })
				if r.send(pathRead, a.names[0], v.cookie) != "" {
					undone++
				}
			}
			cells(r.crowd.name, fmt.Sprintf("%d of %d", kept, n), fmt.Sprintf("%d of %d", undone, n))
		}
	})
}
