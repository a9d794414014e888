package reload_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/reload"
)

func number(contents [][]byte) (int, error) { return strconv.Atoi(string(contents[0])) }

func TestValueFollowsItsFileAndOutlastsBadContents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "number")
	if _, err := reload.Load(slog.Default(), number, path); err == nil {
		t.Fatal("a missing file was loaded")
	}
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("1")
	var log strings.Builder
	value, err := reload.Load(slog.New(slog.NewTextHandler(&log, nil)), number, path)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		text        string
		want, lines int
	}{{"1", 1, 0}, {"2", 2, 1}, {"two", 2, 2}, {"two", 2, 2}, {"3", 3, 3}, {"two", 3, 4}} {
		write(step.text)
		if got, lines := value.Get(), strings.Count(log.String(), "\n"); got != step.want || lines != step.lines {
			t.Fatalf("with %q: value %d after %d log lines, want %d after %d\n%s", step.text, got, lines, step.want, step.lines, &log)
		}
	}
}
