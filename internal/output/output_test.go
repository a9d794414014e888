package output_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
)

func TestTableAlignsAndEscapes(t *testing.T) {
	var out strings.Builder
	table := output.NewTable(&out, "NAME", "N")
	table.Row("\x1b[2Ja\tb\n", 1)
	table.Row("grüße\u202e\xff", "")
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	want := `NAME           N
\x1b[2Ja\tb\n  1
grüße\u202e�   -
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestAnyTextIsHarmlessAndSurvivesJSON(t *testing.T) {
	unprintable := func(r rune) bool { return !strconv.IsGraphic(r) }
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var out strings.Builder
		if err := output.JSONLine(&out, &rollcallv1.Instance{ConsulName: text}); err != nil {
			t.Fatal(err)
		}
		if printed := output.Text(text) + strings.TrimSuffix(out.String(), "\n"); strings.ContainsFunc(printed, unprintable) {
			t.Fatalf("printed %q", printed)
		}
		var decoded struct{ ConsulName string }
		if err := json.Unmarshal([]byte(out.String()), &decoded); err != nil || decoded.ConsulName != text {
			t.Fatalf("%q came back as %q: %v", text, decoded.ConsulName, err)
		}
	})
}
