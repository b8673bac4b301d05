//go:build linux || darwin

package faults

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"
)

// TestDiskFull limits the size of the application's files. Where it may mount a
// file system, it also fills one.
func TestDiskFull(t *testing.T) {
	overlap(t)
	for _, scheme := range embeddedSchemes {
		t.Run(scheme+"/rlimit", func(t *testing.T) {
			t.Parallel()
			testDiskFull(t, embedded(scheme, t.TempDir()), "file too large|disk I/O error", func(r *rig, full bool) {
				path := "/limit"
				if full {
					path += "?size=" + strconv.Itoa(r.server.fileSize())
				}
				for _, p := range r.processes {
					_, err := ask[bool](p, path)
					must(t, err)
				}
			})
		})

		dir := t.TempDir()
		if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", dir).CombinedOutput(); err != nil {
			t.Logf("only the limit is run, as no tmpfs can be mounted: %v: %s", err, out)
			continue
		}
		t.Cleanup(func() { must(t, syscall.Unmount(dir, 0)) })
		t.Run(scheme+"/tmpfs", func(t *testing.T) {
			t.Parallel()
			ballast := filepath.Join(dir, "ballast")
			testDiskFull(t, embedded(scheme, dir), "no space left|disk is full", func(_ *rig, full bool) {
				if !full {
					must(t, os.Remove(ballast))
				} else if err := os.WriteFile(ballast, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("the disk did not fill: %v", err)
				}
			})
		})
	}
}

func testDiskFull(t *testing.T, s *server, cause string, fill func(r *rig, full bool)) {
	r := newRig(t, s, patient(s.dsn), 2, nil)
	testFull(r, 100<<10, cause, func(full bool) { fill(r, full) })
	r.stop()
	checkFile(t, s)
	r.start()
	r.verify()
}

// testFull runs traffic on a store that has run out of room. Writes must be
// refused for a cause that is named, reads must go on, and all must work again
// when there is room. Sessions of some size use up what is left.
func testFull(r *rig, size int, cause string, fill func(full bool)) {
	r.t.Helper()
	visitors := r.populate(8)
	stop := r.traffic()
	r.progress(scale(30, 500))
	fill(true)
	for i, refusals := 0, 0; refusals < 10; i++ {
		if r.do(i, browser{site: plain}, order{Op: opCreate, Padding: size}).failed() {
			refusals++
		} else if i > 1000 {
			r.t.Fatal("the store never filled")
		}
	}
	r.progress(scale(50, 1000))
	for _, e := range r.visit(visitors, order{Op: opRead}) {
		if !e.found() {
			r.t.Errorf("%v: a full store stopped a reader", e)
		}
	}
	if !regexp.MustCompile(cause).MatchString(r.logs()) {
		r.t.Errorf("no error says %q", cause)
	}
	fill(false)
	for i, b := range visitors {
		r.insist(i, b, order{Op: opUpdate})
	}
	r.progress(scale(30, 500))
	stop()
}

// TestBadFile starts the application on bbolt files that are not sound.
func TestBadFile(t *testing.T) {
	overlap(t)
	s := embedded("bolt", t.TempDir())
	r := newRig(t, s, s.dsn, 1, func(_ int, c *appConfig) { c.NoSweeps = true })
	visitors, p := r.populate(scale(32, 400)), r.processes[0]
	r.stop()
	sound, leaves := readBolt(t, s.path)
	pageSize, random := os.Getpagesize(), rand.NewChaCha8([32]byte{byte(seed)})
	noise := make([]byte, 16*pageSize)
	_, _ = random.Read(noise)

	// start reports whether the application took the file. A refusal must name
	// it, and leave it as it was.
	start := func(t *testing.T, content []byte) bool {
		must(t, os.WriteFile(s.path, content, 0o600))
		logged := len(r.logs())
		err := p.start()
		if err == nil {
			return true
		}
		said := r.logs()[logged:]
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(said, s.path) {
			t.Errorf("the application ended with %v: %s", err, said)
		}
		if now, err := os.ReadFile(s.path); err != nil || !bytes.Equal(now, content) {
			t.Errorf("the refused file changed (%v)", err)
		}
		return false
	}
	// readable returns the tokens that still open their sessions. The rest must meet errors.
	readable := func(t *testing.T) (tokens []string) {
		for _, b := range visitors {
			if e := r.do(0, b, order{Op: opRead}); e.found() {
				tokens = append(tokens, b.token)
			} else if e.refused() || e.status == 0 {
				t.Errorf("%v is no 503", e)
			}
		}
		return tokens
	}

	for name, content := range map[string][]byte{
		"truncated": sound[:len(sound)/2], "stub": sound[:100], "noise": noise,
		"text": bytes.Repeat([]byte("not a database\n"), 5000), "foreign": foreignBolt(t),
	} {
		t.Run(name, func(t *testing.T) {
			if start(t, content) {
				t.Error("the application took the file")
				must(t, p.kill())
			}
		})
	}
	t.Run("damaged", func(t *testing.T) {
		met := 0
		for i, page := range leaves {
			if !soak && met == 2 {
				break
			}
			content := bytes.Clone(sound)
			if clear(content[page*pageSize:][:pageSize]); i%2 == 1 {
				copy(content[page*pageSize:][:pageSize], noise)
			}
			if !start(t, content) {
				met++
				continue
			}
			before := readable(t)
			r.visit(visitors, order{Op: opSet})
			r.cleanUp()
			// A session's list may lie on the damaged page. That must not tell as time passes.
			p.config.Skew = 2 * time.Minute
			must(t, errors.Join(p.kill(), p.start()))
			p.config.Skew = 0
			if after := setOf(readable(t)); slices.ContainsFunc(before, func(token string) bool { return !after[token] }) {
				t.Errorf("with page %d damaged, %d sessions were readable, and after some writes %d", page, len(before), len(after))
			}
			if must(t, p.kill()); len(before) < len(visitors) {
				met++
			}
		}
		if t.Logf("measured: damage was met in %d files", met); met == 0 {
			t.Error("no damage was met")
		}
	})
	t.Run("truncated-while-open", func(t *testing.T) {
		if !start(t, sound) {
			t.Fatal("the sound file was refused")
		}
		must(t, os.Truncate(s.path, int64(2*pageSize)))
		if tokens := readable(t); len(tokens) > 0 {
			t.Errorf("%d sessions were read from nothing", len(tokens))
		}
		must(t, p.kill())
	})
}

// readBolt returns the used part of a file, and its leaf pages in a seeded order.
func readBolt(t *testing.T, path string) (content []byte, leaves []int) {
	content, err := os.ReadFile(path)
	must(t, err)
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bbolt.Tx) error {
		content = content[:tx.Size()]
		for id := 0; ; id++ {
			page, err := tx.Page(id)
			if page == nil {
				return err
			}
			if page.Type == "leaf" {
				leaves, id = append(leaves, id), id+page.OverflowCount
			}
		}
	}))
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(leaves), func(i, j int) { leaves[i], leaves[j] = leaves[j], leaves[i] })
	return content, leaves
}

// foreignBolt returns another application's sound bbolt file.
func foreignBolt(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "other.db")
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("orders"))
		return err
	})
	must(t, errors.Join(err, db.Close()))
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}
