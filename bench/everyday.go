package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alexedwards/scs/v2"
)

// Sessions of 1 to 4 KiB.
var everydayShape = shape{keys: 11, size: 93, sizes: 4}

const everydayUsers = 200_000

const distance = time.Millisecond

// contender is a subject with its users. Subjects of one library share those.
type contender struct {
	subject
	users *users
	idle  bool // it has Sojourn's idle timeout
}

// contenders returns Sojourn, each peer with its defaults, and scs with an idle timeout.
func contenders(r *rig, at site, sh shape, n int, known map[string]*users) (all []contender) {
	a := newApp(sh)
	add := func(s subject, idle bool) {
		library, _, _ := strings.Cut(s.name, " ")
		if !matches(*only, s.name) {
			return
		}
		if known[library] == nil {
			known[library] = signIn(s, n)
		}
		all = append(all, contender{s, known[library], idle})
	}
	add(onSojourn("Sojourn", a, r.manager(at.ours[0].dsn, nil)), true)
	for _, s := range at.peers(a) {
		add(s, s.fiber != nil) // Fiber's default is an idle timeout.
	}
	for _, s := range at.peers(a, func(m *scs.SessionManager) { m.IdleTimeout = 30 * time.Minute }) {
		if strings.HasPrefix(s.name, "scs") {
			add(s, true)
		}
	}
	return all
}

// contest is the medians of some contenders, of which Sojourn is the first.
type contest struct {
	contenders []contender
	outcomes   []outcome
}

func hold(all []contender, m mix, callers func(subject) []caller) contest {
	c, ways := contest{contenders: all}, make([][]caller, len(all))
	for i, each := range all {
		ways[i] = callers(each.subject)
	}
	for _, runs := range interleave(len(all), func(i int) outcome { return must(all[i].users.traffic(all[i].subject, ways[i], m, *duration)) }) {
		c.outcomes = append(c.outcomes, outcome{
			medianOf(runs, func(o outcome) float64 { return o.rate }),
			medianOf(runs, func(o outcome) time.Duration { return o.p50 }),
			medianOf(runs, func(o outcome) time.Duration { return o.p99 }),
		})
	}
	return c
}

func direct(n int) func(subject) []caller { return func(s subject) []caller { return s.callers(n) } }

// against sets Sojourn beside the best peer with an idle timeout, or the best without.
func (c contest) against(idle bool) result {
	best := result{rate: c.outcomes[0].rate}
	for i, peer := range c.contenders {
		if rate := c.outcomes[i].rate; !peer.ours && peer.idle == idle && rate > best.peerRate {
			best.peer, _, _ = strings.Cut(peer.name, " ")
			best.peerRate = rate
		}
	}
	return best
}

// nearAndFar calls f with the contenders on loopback, and then with the same users from
// across a network, if the server can be there.
func nearAndFar(r *rig, at site, sh shape, n int, f func(where string, far bool, all []contender)) {
	known := map[string]*users{}
	near := new(rig)
	f("loopback", false, contenders(near, at, sh, n, known))
	if near.close(); at.away != nil {
		f("1 ms away", true, contenders(r, at.away(distance), sh, n, known))
	}
}

func everydaySuite() {
	heading("Everyday traffic, 64 callers", "Server", "Middleware, same idle timeout", "Middleware, peer has none", "HTTP, same idle timeout", "HTTP, peer has none")
	var bars []bar
	var latencies [][]string
	for _, s := range servers {
		if !slices.Contains([]string{"Valkey", "Cluster", "memcached", "bbolt", "PostgreSQL"}, s.name) {
			continue
		}
		row(s.name, func(r *rig) {
			nearAndFar(r, s.start(r), everydayShape, everydayUsers, func(where string, far bool, all []contender) {
				served := new(rig)
				name, inside := s.name+", "+where, hold(all, everydayMix, direct(poolSize))
				outside := hold(all, everydayMix, func(s subject) []caller { return s.clients(served, poolSize) })
				served.close()
				cells(name, inside.against(true).String(), inside.against(false).String(), outside.against(true).String(), outside.against(false).String())
				bars = append(bars, bar{name, inside.against(true), outside.against(true)})
				if far {
					latencies = append(latencies, latencyRows(s.name, all)...)
				}
			})
		})
	}
	heading("Everyday traffic, 1 ms away: p50 / p99 through the middleware, in ms", "Server", "Callers", "Sojourn", "scs, same idle timeout", "scs, none")
	for _, line := range latencies {
		cells(line...)
	}
	if *chart != "" {
		check(os.WriteFile(*chart, drawChart(bars), 0o644))
	}
}

func latencyRows(server string, all []contender) (rows [][]string) {
	all = slices.DeleteFunc(slices.Clone(all), func(c contender) bool { return !c.ours && c.name != "scs" && c.name != "scs (redigo)" })
	slices.Reverse(all[1:])
	for _, n := range []int{1, 4, 16} {
		line := []string{server, strconv.Itoa(n)}
		for _, o := range hold(all, everydayMix, direct(n)).outcomes {
			line = append(line, fmt.Sprintf("%.1f / %.1f", o.p50.Seconds()*1000, o.p99.Seconds()*1000))
		}
		rows = append(rows, line)
	}
	return rows
}

// firstSuite is the hardest part of everyday traffic alone.
func firstSuite() {
	heading("Each request the first of its visit: Valkey, 1 KiB, 48 callers", "Distance", "Read, same idle timeout", "Read, scs has none", "Write, same idle timeout", "Write, scs has none")
	row("Valkey", func(r *rig) {
		sh := everydayShape
		sh.sizes = 1
		nearAndFar(r, servers[0].start(r).onlySCS(), sh, everydayUsers, func(where string, _ bool, all []contender) {
			reads, writes := hold(all, mix{1, 1, 0, 0}, direct(48)), hold(all, mix{1, 1, 1, 0}, direct(48))
			cells(where, reads.against(true).String(), reads.against(false).String(), writes.against(true).String(), writes.against(false).String())
		})
	})
}

func (at site) onlySCS() site {
	peers, away := at.peers, at.away
	at.peers = func(a *app, configure ...func(*scs.SessionManager)) []subject {
		return slices.DeleteFunc(peers(a, configure...), func(s subject) bool { return !strings.HasPrefix(s.name, "scs") })
	}
	at.away = func(d time.Duration) site { return away(d).onlySCS() }
	return at
}
