package layout

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/sojourn/sojourn"

// A package of this module goes by its folder, and the root package by ".". A
// pattern also matches what lies below it, and "." matches the root alone.

// only says all that a package may link, beside itself and the standard library.
// The first pattern that matches it applies.
var only = []struct {
	pkg string
	may []string
}{
	{"store", nil},
	{".", []string{"store", "internal", "github.com/fxamacker/cbor", "golang.org/x"}},
	{"kit", []string{"store", "internal", "kit"}},
	{"command", []string{".", "store", "internal", "kit", "conformance", "backends/sqlstore", thirdParty}},
	{"conformance/containers", []string{"store", "internal", thirdParty}},
	{"conformance", []string{"store", "github.com/anishathalye/porcupine"}},
	{"backends/all", []string{"store", "internal", "kit", "backends", thirdParty}},
	{"backends/memory", []string{"store", "internal", "kit"}},
	{"backends/bolt", []string{"store", "internal", "kit", "go.etcd.io/bbolt", "golang.org/x"}},
	{"backends/sqlstore", []string{"store", "internal", "kit", thirdParty}},
	{"backends", []string{"store", "internal", "kit", thirdParty}},
	{"adapters", []string{"store", "internal", "kit", "github.com/gorilla/sessions", "golang.org/x"}},
}

// reserved says who alone may link a dependency.
var reserved = map[string][]string{
	"github.com/testcontainers":      {"conformance/containers"},
	"github.com/gorilla":             {"adapters/gorillastore"},
	"github.com/alexedwards/scs":     nil,
	"github.com/gofiber":             nil,
	"go.opentelemetry.io":            {"otelsojourn"},
	"internal/testserver":            {"conformance/containers"},
	"go.etcd.io/bbolt":               client("backends/bolt"),
	"github.com/valkey-io":           client("backends/valkey"),
	"github.com/redis":               client("backends/rediscluster"),
	"github.com/bradfitz/gomemcache": client("backends/memcache"),
	"github.com/jackc":               client("backends/sqlstore/postgres", "backends/sqlstore/h2"),
	"github.com/go-sql-driver":       client("backends/sqlstore/mysql"),
	"github.com/sijms/go-ora":        client("backends/sqlstore/oracle"),
	"modernc.org/sqlite":             client("backends/sqlstore/sqlite"),
}

func client(backends ...string) []string { return append(backends, "backends/all", "cmd", "examples") }

const (
	thirdParty = "*"
	stdPrefix  = "std:" // marks a package of the standard library
)

func isThirdParty(pkg string) bool {
	first, _, _ := strings.Cut(pkg, "/")
	return pkg != "." && strings.Contains(first, ".")
}

func matches(pkg string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		return pkg == p || strings.HasPrefix(pkg, p+"/") || p == thirdParty && isThirdParty(pkg)
	})
}

// imports reads the imports of each package of the module, on every platform,
// without its tests.
func imports(root fs.FS) (map[string][]string, error) {
	graph := map[string][]string{}
	return graph, fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if d.IsDir() {
			if _, err := fs.Stat(root, name+"/go.mod"); err == nil || d.Name() == "testdata" || d.Name()[0] == '.' {
				return fs.SkipDir
			}
			return nil
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			pkg := strings.Trim(spec.Path.Value, `"`)
			if rest, ours := strings.CutPrefix(pkg, module); ours {
				pkg = path.Join(".", rest)
			} else if !isThirdParty(pkg) {
				pkg = stdPrefix + pkg
			}
			graph[path.Dir(name)] = append(graph[path.Dir(name)], pkg)
		}
		return nil
	})
}

func links(graph map[string][]string, pkg string, seen map[string]bool) map[string]bool {
	for _, dep := range graph[pkg] {
		if !seen[dep] && !strings.HasPrefix(dep, stdPrefix) {
			seen[dep] = true
			links(graph, dep, seen)
		}
	}
	return seen
}

func allowed(pkg, dep string) bool {
	for pattern, users := range reserved {
		if matches(dep, pattern) && !matches(pkg, users...) {
			return false
		}
	}
	for _, rule := range only {
		if matches(pkg, rule.pkg) {
			own := rule.pkg
			if own == "backends" { // One backend, and not its siblings.
				own = pkg
			}
			return matches(dep, own) || matches(dep, rule.may...)
		}
	}
	return true
}

// violations judges what each importable package links, directly or not, and so
// each internal package by those that use it.
func violations(t *testing.T, root fs.FS) (found []string) {
	t.Helper()
	graph, err := imports(root)
	if err != nil || len(graph["."]) == 0 {
		t.Fatalf("found no root package: %v", err)
	}
	for _, pkg := range slices.Sorted(maps.Keys(graph)) {
		if slices.Contains(strings.Split(pkg, "/"), "internal") {
			continue
		}
		for _, dep := range slices.Sorted(maps.Keys(links(graph, pkg, map[string]bool{}))) {
			if !allowed(pkg, dep) {
				found = append(found, pkg+" links "+dep)
			}
		}
	}
	return found
}

func TestImportsRunOneWay(t *testing.T) {
	for _, v := range violations(t, os.DirFS("../..")) {
		t.Error(v)
	}
}

func TestTheRulesBite(t *testing.T) {
	root := fstest.MapFS{}
	for name, dep := range map[string]string{
		"a.go":                      module + "/backends/memory",
		"adapters/scsstore/a.go":    "github.com/gorilla/sessions",
		"backends/new/a.go":         module + "/backends/memory",
		"backends/valkey/a.go":      module + "/internal/core",
		"backends/valkey/a_test.go": module,
		"backends/sqlstore/a.go":    "modernc.org/sqlite",
		"cmd/tool/a.go":             "github.com/testcontainers/testcontainers-go",
		"conformance/a.go":          module + "/backends/memory",
		"internal/core/a.go":        "github.com/redis/go-redis/v9",
		"store/dsn/a_windows.go":    "golang.org/x/sys/windows",
	} {
		root[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "package p; import %q", dep)}
	}
	want := []string{
		". links backends/memory",
		"adapters/scsstore links github.com/gorilla/sessions",
		"backends/new links backends/memory",
		"backends/sqlstore links modernc.org/sqlite",
		"backends/valkey links github.com/redis/go-redis/v9",
		"cmd/tool links github.com/testcontainers/testcontainers-go",
		"conformance links backends/memory",
		"store/dsn links golang.org/x/sys/windows",
	}
	if got := violations(t, root); !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}
