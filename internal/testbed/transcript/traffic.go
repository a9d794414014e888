package transcript

import (
	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// drain [writer=NAME] [service=NAME] [reason=WORD] [keep-last] [force] [dry-run]
func (w *world) drain(c *command) {
	call, err := w.admin(c).Drain(w.ctx, &rollcallv1.DrainRequest{
		ClusterId: clusterID, Service: drainedService(c), Reason: c.option("reason", ""),
		KeepLast: c.flag("keep-last"), Force: c.flag("force"), DryRun: c.flag("dry-run"),
	})
	c.must(err)
	go showAnswers(w, call.Recv, func(response *rollcallv1.DrainResponse) []string {
		lines := progressLines(response)
		for _, name := range response.GetDrain().GetSparedNames() {
			lines = append(lines, "spared "+name)
		}
		return lines
	})
}

// undrain [writer=NAME] [service=NAME] [dry-run]. Its answer may come during a later command.
func (w *world) undrain(c *command) {
	call, err := w.admin(c).Undrain(w.ctx, &rollcallv1.UndrainRequest{ClusterId: clusterID, Service: drainedService(c), DryRun: c.flag("dry-run")})
	c.must(err)
	go showAnswers(w, call.Recv, func(response *rollcallv1.UndrainResponse) []string {
		if response.GetWaiting() != "" {
			return []string{"waiting for a snapshot"}
		}
		return progressLines(response)
	})
}

func drainedService(c *command) string {
	if service := c.option("service", ""); service != "" {
		return namespace + "/" + service
	}
	return ""
}

// handover UID [writer=NAME]
func (w *world) handover(c *command) {
	_, err := w.admin(c).Handover(w.ctx, &rollcallv1.HandoverRequest{ClusterId: clusterID, ToUid: c.word()})
	w.answerOperator(err, nil)
}
