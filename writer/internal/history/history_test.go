package history

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

const (
	delta = rollcallv1.ChangeReason_CHANGE_REASON_DELTA
	purge = rollcallv1.ChangeReason_CHANGE_REASON_PURGE
)

// logged returns the lines that work logs, from their messages on.
func logged(everyChange bool, work func(*Log)) (lines []string) {
	var out strings.Builder
	log := New(slog.New(slog.NewTextHandler(&out, nil)), everyChange)
	work(log)
	log.Flush()
	for line := range strings.Lines(out.String()) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), "msg=")
		lines = append(lines, rest)
	}
	return lines
}

func removal(service string, n int, reason plan.Reason) plan.Change {
	return plan.Change{Kind: plan.Remove, Reason: reason, Old: &catalog.Stored{
		Service: service, Name: "web", Node: "n", ID: "id", Address: fmt.Sprint("192.0.2.", n), Port: 80, Pod: fmt.Sprint("pod-", n),
	}}
}

func TestRemovalsAreLoggedOncePerServiceWhateverTheTransactions(t *testing.T) {
	lines := logged(false, func(log *Log) {
		log.Add(Committed, []plan.Change{removal("shop/web", 1, purge), removal("shop/api", 2, purge), removal("shop/web", 3, delta)})
		log.Add(Committed, []plan.Change{removal("shop/web", 4, purge), {Kind: plan.Add, Reason: purge, New: &catalog.Stored{}}})
		log.Add(Unknown, []plan.Change{removal("shop/web", 5, purge)})
	})
	fixture.Equal(t, "lines", lines, []string{
		`"instances removed" service=shop/api reason=purge instances=1 addresses=192.0.2.2:80 pods=pod-2 outcome=committed`,
		`"instances removed" service=shop/web reason=purge instances=2 addresses=192.0.2.1:80,192.0.2.4:80 pods=pod-1,pod-4 outcome=committed`,
		`"instances removed" service=shop/web reason=purge instances=1 addresses=192.0.2.5:80 pods=pod-5 outcome=unknown`,
	})
}

func TestTheLineOfALargeServiceIsBounded(t *testing.T) {
	lines := logged(false, func(log *Log) {
		for n := range 200 {
			log.Add(Committed, []plan.Change{removal("shop/web", n, purge)})
		}
	})
	fixture.Equal(t, "lines, pods and count", []any{len(lines), strings.Count(lines[0], "pod-"), strings.Contains(lines[0], "instances=200")}, []any{1, maxNamed, true})
}

func TestEveryChangeHasExactlyOneLineOnRequest(t *testing.T) {
	lines := logged(true, func(log *Log) {
		log.Add(Committed, []plan.Change{removal("shop/web", 1, delta), removal("shop/web", 2, purge)})
	})
	fixture.Equal(t, "lines", lines, []string{
		`"instance changed" service=shop/web kind=remove reason=delta pod=pod-1 address=192.0.2.1:80 health="" consul_name=web node=n id=id outcome=committed`,
		`"instance changed" service=shop/web kind=remove reason=purge pod=pod-2 address=192.0.2.2:80 health="" consul_name=web node=n id=id outcome=committed`,
	})
}
