package release

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// apidiff is built without the race detector, under which it takes ten times as long.
var apidiff = sync.OnceValues(func() (string, error) {
	root, err := stack.Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(sharedDir, "apidiff")
	_, err = outputIn(filepath.Join(root, "tools"), "go", "build", "-o", path, "golang.org/x/exp/cmd/apidiff")
	return path, err
})

// incompatibleGoChanges returns apidiff's report on the public packages of two modules, or "".
func incompatibleGoChanges(t *testing.T, before, after string) string {
	t.Helper()
	program, err := apidiff()
	check(t, err)
	export := func(dir string) string {
		module, err := outputIn(dir, "go", "list", "-m")
		check(t, err)
		flags, err := outputIn(dir, "go", "env", "GOFLAGS")
		check(t, err)
		file := filepath.Join(t.TempDir(), "api")
		cmd := exec.CommandContext(t.Context(), program, "-m", "-w", file, module)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOFLAGS="+flags+" "+stack.RaceFlag())
		_, err = stack.Output(cmd)
		check(t, err)
		return file
	}
	report, err := outputIn(after, program, "-m", "-incompatible", export(before), export(after))
	check(t, err)
	return strings.TrimSpace(newCall.ReplaceAllString(report, ""))
}

// newCall matches a method that a new RPC adds to a generated client's interface.
// That breaks no caller, and buf guards the services themselves.
var newCall = regexp.MustCompile(`(?m)^- \./gen/\S+\.\w+ServiceClient\.\w+: added$\n?`)

// aliasSurface has the fields and methods behind a module's public aliases, such
// as watcher.Options. apidiff compares a type of another package only by its name.
func aliasSurface(t *testing.T, dir string) (found surface) {
	t.Helper()
	listing, err := outputIn(dir, "go", "list", stack.RaceFlag(), "-export", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, "./...")
	check(t, err)
	for line := range strings.Lines(listing) {
		path, exportFile, _ := strings.Cut(strings.TrimSpace(line), " ")
		if exportFile == "" || slices.Contains(strings.Split(path, "/"), "internal") {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(exportFile) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		check(t, err)
		for _, name := range pkg.Scope().Names() {
			if alias, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && alias.Exported() && alias.IsAlias() {
				found.addMembers(path+"."+name, alias.Type())
			}
		}
	}
	return found
}

func (s *surface) addMembers(name string, of types.Type) {
	if structure, ok := of.Underlying().(*types.Struct); ok {
		for field := range structure.Fields() {
			if field.Exported() {
				s.addf("%s has the field %s %s", name, field.Name(), field.Type())
			}
		}
	}
	for _, receiver := range []types.Type{of, types.NewPointer(of)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				s.addf("%s has the method %s", name, method.Obj().Name())
			}
		}
	}
}

func TestTheGoAPIIsKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		// With both binaries built, little is left to compile, and nothing is compiled twice at once.
		for _, v := range []*version{current, released} {
			_, err := v.binary()
			check(t, err)
		}
		if report := incompatibleGoChanges(t, released.dir, current.dir); report != "" {
			t.Errorf("apidiff:\n%s", report)
		}
		expectKept(t, aliasSurface(t, released.dir), aliasSurface(t, current.dir))
	})
}

func TestTheGoAPICheckFindsWhatIsLost(t *testing.T) {
	t.Parallel()
	module := func(public, internal string) string {
		return writeFiles(t, map[string]string{
			"go.mod":        "module example.com/m\ngo 1.26",
			"m.go":          `package m; import "example.com/m/internal"; type Options = internal.Options; ` + public,
			"internal/i.go": "package internal; " + internal,
		})
	}
	before := module("func Kept() {}; func Gone() {}", "type Options struct{ Kept, Gone int }; func (Options) Clean() {}; func Private() {}")
	after := module("func Kept() {}; func Added() {}", "type Options struct{ Kept, Added int }")

	if got, want := incompatibleGoChanges(t, before, after), "- Gone: removed"; got != want {
		t.Errorf("apidiff reports %q, want %q", got, want)
	}
	expectMissing(t, aliasSurface(t, before), aliasSurface(t, after),
		"example.com/m.Options has the field Gone int", "example.com/m.Options has the method Clean")
}

func TestTheGoAPICheckExcusesOnlyANewCall(t *testing.T) {
	t.Parallel()
	module := func(methods string) string {
		source := fmt.Sprintf("package v1; type SyncServiceClient interface{ %s }", methods)
		return writeFiles(t, map[string]string{"go.mod": "module example.com/m\ngo 1.26", "gen/v1/v1.go": source, "own/v1/v1.go": source})
	}
	got := strings.Split(incompatibleGoChanges(t, module("Gone()"), module("Added()")), "\n")
	want := []string{
		"- ./gen/v1.SyncServiceClient.Gone: removed", "- ./own/v1.SyncServiceClient.Added: added", "- ./own/v1.SyncServiceClient.Gone: removed",
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("apidiff reports %q, want %q", got, want)
	}
}
