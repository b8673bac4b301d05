// Command bench measures Sojourn beside scs, gorilla/sessions and Fiber's session
// middleware, on servers that it starts. Subjects run interleaved, every answer is
// checked, and the figures are medians. It prints Markdown tables.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

var (
	suites   = flag.String("suite", "everyday", "suites to run, of everyday, first, backends, lone, http, cost, wide, features, scale, races; or all")
	run      = flag.String("run", "", "run only the rows that match this regular expression")
	only     = flag.String("subject", "", "run only the subjects that match this regular expression")
	rounds   = flag.Int("rounds", 5, "measurements of each subject")
	duration = flag.Duration("time", 500*time.Millisecond, "length of one measurement")
	chart    = flag.String("chart", "", "draw the everyday suite into this SVG `file`")
	profile  = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	all := []struct {
		name string
		run  func()
	}{
		{"everyday", everydaySuite}, {"first", firstSuite}, {"backends", backendsSuite}, {"lone", loneSuite}, {"http", httpSuite}, {"cost", costSuite},
		{"wide", wideSuite}, {"features", featuresSuite}, {"scale", scaleSuite}, {"races", racesSuite},
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d cores; medians of %d rounds of %v\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds, *duration)
	wanted, ran := strings.Split(*suites, ","), false
	for _, s := range all {
		if *suites == "all" || slices.Contains(wanted, s.name) {
			s.run()
			ran = true
		}
	}
	if !ran {
		log.Fatalf("no suite is named %q", *suites)
	}
}

func matches(pattern, name string) bool { return must(regexp.Compile(pattern)).MatchString(name) }

// check stops the run: a figure from a subject that failed would mean nothing.
// The servers end with the process.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// rig owns the servers and clients of one row, as a test would.
type rig struct{ cleanups []func() }

func (r *rig) Helper()                           {}
func (r *rig) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *rig) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (r *rig) Skipf(format string, args ...any)  { log.Fatalf(format, args...) }
func (r *rig) Logf(string, ...any)               {}

func (r *rig) closes(close func() error) { r.Cleanup(func() { check(close()) }) }

func (r *rig) tempDir() string {
	dir := must(os.MkdirTemp("", "sojourn-bench-"))
	r.closes(func() error { return os.RemoveAll(dir) })
	return dir
}

// row runs f with a rig, if -run picks name.
func row(name string, f func(*rig)) {
	if !matches(*run, name) {
		return
	}
	r := new(rig)
	f(r)
	r.close()
}

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func heading(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	cells(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func cells(all ...string) { fmt.Println("| " + strings.Join(all, " | ") + " |") }
