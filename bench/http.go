package main

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/sojourn/sojourn/internal/testserver"
)

// wrkScript goes round the sessions. The handler checks each against its header
// and answers 500 to a wrong one, which wrk counts.
const wrkScript = `
local requests, n = {}, 0
function init()
	for i, v in ipairs(visitors) do requests[i] = wrk.format(nil, nil, {["X-Session"] = v[1], Cookie = v[2]}) end
end
function request()
	n = n % #requests + 1
	return requests[n]
end
function done(s, latency)
	local e = s.errors
	io.write(string.format("result %f %d %d\n", s.requests / s.duration * 1e6, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
`

type wrkResult struct {
	rate float64
	p99  time.Duration
}

// listen serves the subject, and returns its address.
func (s subject) listen(r *rig) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	if s.fiber != nil {
		go func() { _ = s.fiber.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) }()
		r.closes(s.fiber.Shutdown)
	} else {
		server := &http.Server{Handler: s.handler}
		go func() { _ = server.Serve(l) }()
		r.closes(server.Close)
	}
	return l.Addr().String()
}

// forWrk serves a crowd's subject, and returns its URL and wrk's script for it.
func (c *crowd) forWrk(r *rig) (url, script string) {
	addr := c.listen(r)
	r.Cleanup(func() { time.Sleep(100 * time.Millisecond) }) // wrk leaves requests in flight.
	lua := []byte("local visitors = {\n")
	for _, v := range c.visitors {
		lua = fmt.Appendf(lua, "{%q, %q},\n", v.number, v.cookie)
	}
	script = filepath.Join(r.tempDir(), "wrk.lua")
	check(os.WriteFile(script, append(lua, "}"+wrkScript...), 0o600))
	return "http://" + addr, script
}

func wrk(url, script string) (r wrkResult) {
	out := must(exec.Command("wrk", "-t1", "-c64", fmt.Sprintf("-d%.0fs", max(1, 2*duration.Seconds())), "-s", script, url).Output())
	_, line, _ := bytes.Cut(out, []byte("result "))
	var microseconds, failed int
	must(fmt.Sscan(string(line), &r.rate, &microseconds, &failed))
	if failed > 0 {
		check(fmt.Errorf("wrk had %d failures from %s", failed, url))
	}
	r.p99 = time.Duration(microseconds) * time.Microsecond
	return r
}

func httpSuite() {
	heading("Over HTTP: wrk, 64 connections, Valkey", "Subject", "Read", "p99", "Read, then write", "p99")
	row("Valkey", func(r *rig) {
		subjects := append(usualLoad.subjects(r, standalone(r, testserver.RedisOptions{})), noSessions())
		crowds := gatherAll(subjects, usualLoad.sessions)
		urls, scripts := make([]string, len(crowds)), make([]string, len(crowds))
		table := make([][]string, len(crowds))
		for i, c := range crowds {
			if c.visitors[0].cookie == "" { // With no sessions, the requests are still as long.
				c.visitors = crowds[0].visitors
			}
			urls[i], scripts[i] = c.forWrk(r)
			table[i] = []string{c.name}
		}
		for _, path := range []string{pathRead, pathWrite} {
			runs := interleave(len(crowds), func(i int) wrkResult { return wrk(urls[i]+path, scripts[i]) })
			rates, p99s := make([]float64, len(crowds)), make([]time.Duration, len(crowds))
			var bestRate float64
			for i, c := range crowds {
				rates[i] = medianOf(runs[i], func(r wrkResult) float64 { return r.rate })
				p99s[i] = medianOf(runs[i], func(r wrkResult) time.Duration { return r.p99 })
				if !c.ours && c.name != noSessions().name {
					bestRate = max(bestRate, rates[i])
				}
			}
			for i, c := range crowds {
				rate := thousands(rates[i])
				if c.ours && bestRate > 0 {
					rate = fmt.Sprintf("**%.1f×** (%s)", rates[i]/bestRate, rate)
				}
				table[i] = append(table[i], rate, fmt.Sprintf("%.1f ms", p99s[i].Seconds()*1000))
			}
		}
		for _, line := range table {
			cells(line...)
		}
	})
}
