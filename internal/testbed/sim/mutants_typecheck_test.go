package sim

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// linkedPackage is a package of the simulation's build, as go list describes it.
type linkedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	// Export is the compiled package, from which an importer reads the types.
	Export string
}

// linkedPackages compiles nothing new, as it asks for the build that this test is part of.
var linkedPackages = sync.OnceValues(func() ([]linkedPackage, error) {
	output, err := stack.Output(exec.Command("go", "list", fmt.Sprint("-race=", stack.RaceDetector),
		"-deps", "-export", "-json=ImportPath,Dir,GoFiles,Export", "."))
	if err != nil {
		return nil, err
	}
	var packages []linkedPackage
	for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
		var p linkedPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
})

// typeCheck checks the package of the mutated file, but not those that import it.
func (m mutation) typeCheck() error {
	packages, err := linkedPackages()
	if err != nil {
		return err
	}
	exports := map[string]string{}
	var owner *linkedPackage
	for _, p := range packages {
		exports[p.ImportPath] = p.Export
		if p.Dir == filepath.Dir(m.path) && slices.Contains(p.GoFiles, filepath.Base(m.path)) {
			owner = &p
		}
	}
	if owner == nil {
		return fmt.Errorf("the simulation does not link %s", m.path)
	}
	positions := token.NewFileSet()
	files, err := m.parse(positions, *owner)
	if err != nil {
		return err
	}
	openExport := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	config := types.Config{Importer: importer.ForCompiler(positions, "gc", openExport)}
	_, err = config.Check(owner.ImportPath, positions, files, nil)
	return err
}

// parse reads a package's files, with the mutated text in place of the one on disk.
func (m mutation) parse(positions *token.FileSet, p linkedPackage) ([]*ast.File, error) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		path := filepath.Join(p.Dir, name)
		var text any // nil reads the file
		if path == m.path {
			text = m.text
		}
		file, err := parser.ParseFile(positions, path, text, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// sameCode reports whether two sources differ only in comments and spaces.
func sameCode(a, b string) bool { return slices.Equal(tokensOf(a), tokensOf(b)) }

func tokensOf(source string) (tokens []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	for {
		_, kind, text := s.Scan()
		if kind == token.EOF {
			return tokens
		}
		if kind == token.SEMICOLON {
			text = "" // written out, or implied by the end of a line
		}
		tokens = append(tokens, kind.String()+text)
	}
}
