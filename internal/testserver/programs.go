package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
)

// A program is a server that may or may not be installed.
type program struct {
	name   string
	source string        // where to get it
	path   func() string // empty if it is not installed
	notice sync.Once
}

var (
	valkeyProgram    = executable("valkey", "conda-forge's valkey-server", "valkey-server", "")
	redis7Program    = executable("redis7", "Debian 12's redis-server", "redis-server", `^Redis server v=7\.`)
	redis8Program    = executable("redis8", "conda-forge's redis-server", "redis-server", `^Redis server v=8\.`)
	memcachedProgram = executable("memcached", "Debian's memcached", "memcached", "")
	postgresProgram  = executable("postgres", "Debian's postgresql", "postgres", "", "/usr/lib/postgresql/*/bin")
	mysqlProgram     = executable("mysql", "conda-forge's mysql-server", "mysqld", `Ver (8|9)\.`, "/usr/sbin")
	mariadbProgram   = executable("mariadb", "Debian's mariadb-server", "mariadbd", "", "/usr/sbin")
	pgBouncerProgram = executable("pgbouncer", "Debian's pgbouncer", "pgbouncer", "", "/usr/sbin")
	twemproxyProgram = executable("twemproxy", "Debian's nutcracker", "nutcracker", "", "/usr/sbin")
	kvrocksProgram   = executable("kvrocks", "conda-forge's kvrocks", "kvrocks", "")
	h2Program        = &program{name: "h2", source: "Debian's libh2-java and default-jre-headless", path: findH2}
)

// Programs maps the name of each server to its path, which is empty if it is not
// installed.
func Programs() map[string]string {
	paths := map[string]string{}
	for _, p := range []*program{
		valkeyProgram, redis7Program, redis8Program, memcachedProgram,
		postgresProgram, mysqlProgram, mariadbProgram, h2Program,
		pgBouncerProgram, twemproxyProgram, kvrocksProgram,
	} {
		paths[p.name] = p.path()
	}
	return paths
}

// executable looks for file where scripts/install.sh puts it, on PATH, and then
// in the directories that match globs. Different servers share a file name
// (MariaDB installs a mysqld), so its --version must match version too.
func executable(name, source, file, version string, globs ...string) *program {
	return &program{name: name, source: source, path: sync.OnceValue(func() string {
		candidates := []string{filepath.Join(cacheDir(), name, "bin", file), file}
		for _, glob := range globs {
			matches, _ := filepath.Glob(filepath.Join(glob, file))
			slices.Reverse(matches)
			candidates = append(candidates, matches...)
		}
		for _, candidate := range candidates {
			path, err := exec.LookPath(candidate)
			if err != nil {
				continue
			}
			if version == "" {
				return path
			}
			if out, _ := exec.Command(path, "--version").Output(); regexp.MustCompile(version).Match(out) {
				return path
			}
		}
		return ""
	})}
}

func findH2() string {
	const jar = "/usr/share/java/h2.jar"
	if _, err := os.Stat(jar); err != nil {
		return ""
	}
	if _, err := exec.LookPath("java"); err != nil {
		return ""
	}
	return jar
}

// cacheDir is not os.UserCacheDir, which differs from the install script's on macOS.
func cacheDir() string {
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "sojourn")
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "sojourn")
}

// require returns the program's path, or ends the test.
func (p *program) require(t T) string {
	t.Helper()
	if canRunServers && p.path() != "" {
		return p.path()
	}
	lack := fmt.Sprintf("no %s server: `make test` installs it (%s)", p.name, p.source)
	if os.Getenv("SOJOURN_REQUIRE_SERVERS") == "1" {
		t.Fatalf("%s", lack)
	}
	// `go test ./...` discards all that a passing package prints, so the
	// terminal is the one place where its user will see this.
	p.notice.Do(func() {
		if tty, err := os.OpenFile(terminal, os.O_WRONLY, 0); err == nil {
			_, _ = fmt.Fprintf(tty, "skip\t%s: %s\n", filepath.Base(os.Args[0]), lack)
			_ = tty.Close()
		}
	})
	t.Skipf("%s", lack)
	return ""
}
