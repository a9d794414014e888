package console

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/internal/rules"
)

// Drain takes a cluster or a Service out of service. For as long as wait, it tries
// again while the writer refuses for now, or no writer answers.
func (c Console) Drain(ctx context.Context, request *rollcallv1.DrainRequest, wait time.Duration) error {
	last := &rollcallv1.DrainResponse{}
	j := job{verb: "drain", done: "Drained", clusterID: subjectOf(request.GetClusterId(), request.GetService()), dryRun: request.GetDryRun(), wait: wait}
	j.call = callOf(rollcallv1.AdminServiceClient.Drain, request, func(step *rollcallv1.DrainResponse) { last = step })
	j.whole = func(all *rollcallv1.Progress) proto.Message { last.Progress = all; return last }
	if err := c.runJob(ctx, j); err != nil || c.json() {
		return err
	}
	c.printSection("Spared, since nothing else serves them", last.GetDrain().GetSparedNames(), last.GetDrain().GetSparedCount())
	return nil
}

// Undrain ends a drain, and reports whether the checks follow their endpoints again.
func (c Console) Undrain(ctx context.Context, request *rollcallv1.UndrainRequest, wait time.Duration) (done bool, _ error) {
	last := &rollcallv1.UndrainResponse{}
	j := job{verb: "undrain", done: "Undrained", clusterID: subjectOf(request.GetClusterId(), request.GetService()), dryRun: request.GetDryRun(), wait: wait}
	j.call = callOf(rollcallv1.AdminServiceClient.Undrain, request, func(step *rollcallv1.UndrainResponse) { last = step })
	j.whole = func(all *rollcallv1.Progress) proto.Message { last.Progress = all; return last }
	if err := c.runJob(ctx, j); err != nil || c.json() {
		return last.GetWaiting() == "", err
	}
	if last.GetEnded() == nil {
		output.Line(c.Out, "It had no such drain.")
	}
	if last.GetWaiting() != "" {
		output.Line(c.Out, "Not back in service yet: %s.", last.GetWaiting())
	}
	c.printSection("Still drained", describeDrains(last.GetRemaining()), 0)
	return last.GetWaiting() == "", nil
}

func subjectOf(clusterID, service string) string {
	if service == "" {
		return clusterID
	}
	return clusterID + " --service " + service
}

// namedSpared is how many spared names a drain's line has.
const namedSpared = 10

func describeDrains(drains []*rollcallv1.Drain) (lines []string) {
	for _, d := range drains {
		line := fmt.Sprintf("%s, by %s at %s", cmp.Or(d.GetService(), "the whole cluster"), d.GetBy(), rules.TimeText(d.GetSince()))
		if d.GetReason() != "" {
			line += ": " + d.GetReason()
		}
		if len(d.GetSparedNames()) > 0 {
			line += fmt.Sprintf(" (sparing %s: %s)", rules.Plural(countSpared(d), "name"), rules.Some(d.GetSparedNames(), namedSpared, int(countSpared(d))))
		}
		lines = append(lines, line)
	}
	return lines
}
