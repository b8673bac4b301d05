package layout

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// layers is the session layer from the bottom up, as docs/architecture.md draws it. Each
// package may import these of the module's packages, and no other.
var layers = map[string][]string{
	"internal/millis": nil,
	"internal/wire":   {"internal/naming"},

	"internal/record": {"internal/millis", "internal/naming", "internal/wire"},
	"internal/table":  {"internal/background", "internal/clock", "internal/detach", "internal/panics", "internal/priority", "internal/wire", "store"},

	"internal/session": belowSession,

	"internal/cache":     belowFeatures,
	"internal/ending":    belowFeatures,
	"internal/httpcache": append([]string{"internal/httpheader"}, belowFeatures...),
	"internal/userindex": append([]string{"golang.org/x/sync/singleflight"}, belowFeatures...),
	"internal/watch":     belowFeatures,
}

var (
	belowSession = []string{
		"internal/background", "internal/clock", "internal/detach", "internal/millis", "internal/naming", "internal/panics",
		"internal/priority", "internal/record", "internal/table", "internal/wire", "store",
	}
	belowFeatures = append([]string{"internal/session"}, belowSession...)
)

// impure are the packages that would give a record a clock, chance, a goroutine or I/O.
var impure = []string{"context", "crypto/rand", "io", "math/rand", "net", "os", "sync"}

func layerViolations(graph map[string][]string) (found []string) {
	for _, pkg := range slices.Sorted(maps.Keys(layers)) {
		for _, dep := range graph[pkg] {
			std, isStd := strings.CutPrefix(dep, stdPrefix)
			switch {
			case !isStd && !slices.Contains(layers[pkg], dep),
				isStd && matches(std, "net") && pkg != "internal/httpcache",
				isStd && matches(std, impure...) && std != "sync/atomic" && pkg == "internal/record":
				found = append(found, pkg+" imports "+std)
			}
		}
	}
	return found
}

func TestSessionLayerRunsDownwards(t *testing.T) {
	graph, err := imports(os.DirFS("../.."))
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range layers {
		if len(graph[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
	}
	for _, v := range layerViolations(graph) {
		t.Error(v)
	}
}

func TestTheLayersBite(t *testing.T) {
	got := layerViolations(map[string][]string{
		"internal/cache":   {"internal/session", "internal/userindex", "."},
		"internal/record":  {"internal/clock", "store", stdPrefix + "math/rand/v2", stdPrefix + "slices"},
		"internal/session": {"internal/watch", stdPrefix + "net/http"},
		"internal/table":   {"internal/record"},
	})
	want := []string{
		"internal/cache imports internal/userindex", "internal/cache imports .",
		"internal/record imports internal/clock", "internal/record imports store", "internal/record imports math/rand/v2",
		"internal/session imports internal/watch", "internal/session imports net/http",
		"internal/table imports internal/record",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}
