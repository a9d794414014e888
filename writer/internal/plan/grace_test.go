package plan

import (
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// The reason decides whether a removal is logged: one for a delta is not.
func TestTheEndOfAGraceIsAReapWhateverComesWithIt(t *testing.T) {
	const kind = rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER
	addressed := wanted(ours, "a/web", &rollcallv1.Endpoint{Kind: kind, Address: "192.0.2.1", Port: 80, Ready: true})
	blank := wanted(ours, "a/web", &rollcallv1.Endpoint{Kind: kind, AddressUnknown: true, Port: 80, Ready: true})
	blank.Wanted, blank.Blank = nil, blank.Wanted
	snapshot := func(in *Input) {
		in.Receive(desired.Update{Snapshot: 1, Taken: in.Now, Services: map[string]*desired.Service{"a/web": blank}})
	}
	for name, news := range map[string]func(*Input){
		"a renewal":  func(*Input) {},
		"a delta":    func(in *Input) { in.Receive(deltaOf("a/web", blank)) },
		"a snapshot": snapshot,
	} {
		t.Run(name, func(t *testing.T) {
			in := inputOver(t, map[string]*desired.Service{"a/web": addressed}, record.Record{})
			in.AddressGrace = 10 * time.Second
			snapshot(in)
			in.Committed(settle(t, in), Stage{}, nil, in.Now)
			fixture.Equal(t, "instances in their grace", in.InGrace(), 1)

			in.Now, in.Renewed = epoch.Add(in.AddressGrace), epoch.Add(in.AddressGrace)
			news(in)
			var reasons []Reason
			for _, change := range settle(t, in).Removals(nil).Fresh {
				reasons = append(reasons, change.Reason)
			}
			fixture.Equal(t, "reasons of the removals", reasons, []Reason{byReap})
		})
	}
}
