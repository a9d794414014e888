package sim

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

var runMutants = flag.Bool("mutants", false, "build the product with one safeguard out at a time, and expect the simulation to fail")

// mutant is the product with one safeguard taken out.
type mutant struct {
	name, file, from, to string
	breaks               oracle.Promise
}

// TestMutants always checks that each mutation still applies.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			if *runMutants {
				m.expectCaught(t, overlay)
			}
		})
	}
}

// overlay returns a file for the -overlay flag of go test.
func (m mutant) overlay(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join("..", "..", "..", m.file))
	must(err)
	source, err := os.ReadFile(path)
	if n := bytes.Count(source, []byte(m.from)); err != nil || n != 1 {
		t.Fatalf("%s has %q %d times (%v); update this mutant to match the code", m.file, m.from, n, err)
	}
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(map[string]any{"Replace": map[string]string{path: mutated}})
	must(err)
	must(os.WriteFile(mutated, bytes.Replace(source, []byte(m.from), []byte(m.to), 1), 0o644))
	must(os.WriteFile(overlay, index, 0o644))
	return overlay
}

// expectCaught runs seeds until one breaks the promise that the safeguard keeps.
func (m mutant) expectCaught(t *testing.T, overlay string) {
	output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet", "off", "-run", "Simulation", ".",
		"-seeds", "10000", "-traces", t.TempDir(), "-promise", string(m.breaks)).CombinedOutput()
	if verdict := regexp.MustCompile(`seed \d+ breaks .{0,200}`).Find(output); verdict != nil {
		t.Logf("%s", verdict)
	} else {
		t.Errorf("no seed broke %q:\n%s", m.breaks, output)
	}
}
