package release

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// breakingProtoChanges returns buf's report on two trees, or "". The rules are
// given here, so that an exception in buf.yaml cannot excuse a break with a release.
func breakingProtoChanges(t *testing.T, before, after string) string {
	t.Helper()
	buf, err := stack.Tool(t.Context(), "buf")
	check(t, err)
	const config = `{"version": "v2", "breaking": {"use": ["FILE"]}}`
	cmd := exec.CommandContext(t.Context(), buf, "breaking", "--config", config, "--against", filepath.Join(before, "proto"), "--against-config", config)
	cmd.Dir = filepath.Join(after, "proto")
	report, err := cmd.CombinedOutput()
	if err != nil {
		return string(report) + err.Error()
	}
	return ""
}

func TestProtosAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		if report := breakingProtoChanges(t, released.dir, current.dir); report != "" {
			t.Errorf("buf breaking:\n%s", report)
		}
	})
}

func TestTheProtoCheckFindsWhatIsLost(t *testing.T) {
	t.Parallel()
	withFields := func(fields string) string {
		return writeFiles(t, map[string]string{"proto/a.proto": `syntax = "proto3"; package a; message M {` + fields + `}`})
	}
	one, two := withFields("string kept = 1;"), withFields("string kept = 1; string extra = 2;")
	if report := breakingProtoChanges(t, one, two); report != "" {
		t.Errorf("a new field is reported:\n%s", report)
	}
	if report := breakingProtoChanges(t, two, one); !strings.Contains(report, `"extra" on message "M" was deleted`) {
		t.Errorf("a deleted field is not reported:\n%s", report)
	}
}
