package plan

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

func TestNoPlanPassesTheLimitOrShrinksAServiceForIt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		in, n := liveInput(t), newNode(rt)
		n.sync(ours, drawCluster(rt, ours))
		in.Stored, _ = n.read(ours)
		_, before := in.Stored.Size()
		in.MaxInstances = rapid.IntRange(1, 12).Draw(rt, "limit")
		want := drawCluster(rt, ours)
		in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: want})
		p := settle(t, in)
		n.apply(p.Writes.Fresh, p.Removals(nil).Fresh)
		in.Committed(p, Stage{}, nil, epoch)

		after, _ := n.read(ours)
		_, total := after.Size()
		if total > max(in.MaxInstances, before) {
			rt.Fatalf("%d instances became %d, with a limit of %d", before, total, in.MaxInstances)
		}
		for service, s := range want {
			had, has, rejected := len(in.Stored.Of(service)), len(after.Of(service)), len(in.Problems(service)) > 0
			fits := total-has+len(s.Wanted) <= in.MaxInstances || len(s.Wanted) <= had
			if rejected && (has != had || fits) || !rejected && has != len(s.Wanted) {
				rt.Fatalf("%s had %d, wants %d and has %d of %d; rejected: %v", service, had, len(s.Wanted), has, total, rejected)
			}
		}
	})
}

// A Service that seems to fit is planned again at once, so a wrong count spins the loop.
func TestInstancesThatWaitForAdoptionTakeUpRoom(t *testing.T) {
	in, n := liveInput(t), newNode(t)
	n.putUnmarked("web", "192.0.2.1")
	in.Stored, _ = n.read(ours)
	in.MaxInstances, in.Adoption = 1, AdoptionOf("k8s", in.Layout, record.Adoption{})
	want := wanted(ours, "a/web", pod("192.0.2.1", true), pod("192.0.2.2", true))
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: map[string]*desired.Service{"a/web": want}})
	p := settle(t, in)
	expectChanges(t, p.Changes(), "ADOPT 192.0.2.1 passing")

	in.Committed(p, Stage{}, []Failure{{p.Writes.Fresh[0], consul.ErrDenied}}, epoch)
	fixture.Equal(t, "Services planned before the retry is due", len(settle(t, in).Services), 0)
}

// Consul does not show whether a Service's instances are half replaced, or were allowed by a higher limit.
func TestAnInterruptedReplacementRemovesNoWantedInstanceForTheLimit(t *testing.T) {
	halfReplaced := wanted(ours, "a/web", pod("192.0.2.1", true), pod("192.0.2.2", true))
	in := inputOver(t, map[string]*desired.Service{"a/web": halfReplaced}, record.Record{})
	in.MaxInstances = 1
	want := wanted(ours, "a/web", pod("192.0.2.2", true), pod("192.0.2.3", true))
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: map[string]*desired.Service{"a/web": want}})
	expectChanges(t, settle(t, in).Changes(), "ADD 192.0.2.3 passing", "REMOVE 192.0.2.1 passing")
}
