package writer_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/transcript"
)

// TestTranscripts plays the scenarios in testdata. After an intended change of
// behaviour, run it with -rewrite and read the diff.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no transcript (error: %v)", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { transcript.Run(t, path) })
	}
}
