package e2e

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

// Either directive would make `go install …@version` refuse the module.
func TestGoModHasNoReplaceOrExclude(t *testing.T) {
	mod := must(modfile.Parse("go.mod", []byte(checkout(t).read(t, "go.mod")), nil))(t)
	if len(mod.Replace)+len(mod.Exclude) > 0 {
		t.Errorf("go.mod has %d replace and %d exclude directives", len(mod.Replace), len(mod.Exclude))
	}
}

func TestCompilesWithoutCgoForEachSystem(t *testing.T) {
	t.Parallel()
	typecheck := filepath.Join(t.TempDir(), "typecheck.exe")
	shell{dir: "."}.run(t, "go", "build", "-o", typecheck, "./internal/typecheck")
	checkFor := func(t *testing.T, module shell, system string) (string, error) {
		goos, goarch, _ := strings.Cut(system, "/")
		list := module.with("GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0").
			run(t, "go", "list", "-deps", "-json=Dir,ImportPath,GoFiles,ImportMap,Module", "./...")
		cmd := exec.CommandContext(t.Context(), typecheck)
		cmd.Stdin = strings.NewReader(list)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	for _, system := range []string{"linux/amd64", "darwin/arm64", "windows/amd64"} {
		t.Run(system, func(t *testing.T) {
			if out, err := checkFor(t, checkout(t), system); err != nil || !strings.Contains(out, modulePath+"/backends/all\n") {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	t.Run("the check catches a call that Windows lacks", func(t *testing.T) {
		module := shell{dir: t.TempDir()}
		module.write(t, "go.mod", "module example.com/unix\n")
		module.write(t, "unix.go", "package unix\nimport \"syscall\"\nfunc f() { syscall.Umask(0) }\n")
		if out, err := checkFor(t, module, "windows/amd64"); err == nil || !strings.Contains(out, "syscall.Umask") {
			t.Errorf("%v\n%s", err, out)
		}
	})
	// A cgo driver such as mattn/go-sqlite3 compiles without cgo, and then fails
	// when it is used.
	t.Run("no package has cgo files", func(t *testing.T) {
		format := "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}"
		if out := checkout(t).with("GOOS=linux", "CGO_ENABLED=1").run(t, "go", "list", "-deps", "-f", format, "./..."); out != "" {
			t.Errorf("these use cgo:\n%s", out)
		}
	})
}

// linksOnlyBolt fails unless a program holds no module but those that the session
// layer and the bbolt backend need. So it holds no client of any server.
func linksOnlyBolt(t *testing.T, program string) {
	allowed := []string{
		modulePath, "go.etcd.io/bbolt", "github.com/fxamacker/cbor/v2", "github.com/x448/float16",
		"golang.org/x/net", "golang.org/x/sync", "golang.org/x/sys",
	}
	for _, dep := range must(buildinfo.ReadFile(program))(t).Deps {
		if !slices.Contains(allowed, dep.Path) {
			t.Errorf("a program that imports only backends/bolt links %s", dep.Path)
		}
	}
}
