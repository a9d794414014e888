package console

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
)

// tally adds up the steps of long work and shows how far it is: in place on a
// terminal, and otherwise as a line now and then. Quick work shows nothing.
type tally struct {
	all *rollcallv1.Progress

	w        io.Writer
	label    string
	terminal bool
	shownAt  time.Time
	onScreen bool
}

func newTally(w io.Writer, label string) *tally {
	file, ok := w.(*os.File)
	return &tally{
		all: &rollcallv1.Progress{}, w: w, label: output.Text(label), shownAt: time.Now(),
		terminal: ok && term.IsTerminal(int(file.Fd())),
	}
}

func (t *tally) add(step *rollcallv1.Progress) {
	t.all.Changes = append(t.all.Changes, step.GetChanges()...)
	t.all.Done, t.all.Total = step.GetDone(), step.GetTotal()
	line := fmt.Sprintf("%s: %d of %d", t.label, step.GetDone(), step.GetTotal())
	switch waited := time.Since(t.shownAt); {
	case t.terminal && waited >= 100*time.Millisecond:
		_, _ = fmt.Fprint(t.w, "\r"+line)
		t.shownAt, t.onScreen = time.Now(), true
	case waited >= 2*time.Second:
		output.Line(t.w, "%s", line)
		t.shownAt = time.Now()
	}
}

// finish erases the progress from a terminal.
func (t *tally) finish() {
	if t.onScreen {
		_, _ = fmt.Fprint(t.w, "\r\x1b[K")
		t.onScreen = false
	}
}

// summarize gives "3 instances removed, 1 instance released".
func summarize(changes []*rollcallv1.Change) string {
	counts := map[string]int{}
	for _, change := range changes {
		switch change.GetKind() {
		case rollcallv1.ChangeKind_CHANGE_KIND_REMOVE:
			counts["removed"]++
		case rollcallv1.ChangeKind_CHANGE_KIND_RELEASE:
			counts["released"]++
		default:
			counts["written"]++
		}
	}
	var parts []string
	for _, outcome := range []string{"removed", "released", "written"} {
		if counts[outcome] > 0 {
			parts = append(parts, counted(counts[outcome], "instance")+" "+outcome)
		}
	}
	if len(parts) == 0 {
		return "no instance changed"
	}
	return strings.Join(parts, ", ")
}
