package plan

import (
	"slices"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// ticketSnapshot has a/web gain a pod, whose ticket is 7.
func ticketSnapshot(in *Input) {
	waiting := pod("192.0.2.3", true)
	waiting.Tickets = []uint64{7}
	web := wanted(ours, "a/web", pod("192.0.2.1", true), waiting)
	web.Tickets = waiting.Tickets
	in.Receive(desired.Update{Snapshot: 1, Taken: in.Now, Services: map[string]*desired.Service{
		"a/web": web, "a/db": wanted(ours, "a/db", pod("192.0.2.2", true)),
	}})
}

// receiptAfterRound commits a plan's writes, or fails them all, and says what the loop
// would then tell of the ticket.
func receiptAfterRound(t *testing.T, in *Input, refusal error) string {
	t.Helper()
	p := settle(t, in)
	var failures []Failure
	for _, change := range slices.Concat(p.Writes.Fresh, p.Writes.Retried) {
		if refusal != nil {
			failures = append(failures, Failure{change, refusal})
		} else {
			in.Stored.Put(change.New)
		}
	}
	if !slices.Contains(in.Committed(p, Stage{}, failures, in.Now), "a/web") {
		return "not planned"
	}
	switch r := in.Receipts("a/web"); {
	case len(r.GetPassing()) > 0:
		return "passing"
	case len(r.GetDrained()) > 0:
		return "drained"
	case len(r.GetRejected()) > 0 && r.GetCause() != "":
		return "rejected"
	}
	return "pending"
}

func TestAReceiptWaitsOutAStaleMark(t *testing.T) {
	in := liveInput(t)
	ticketSnapshot(in)
	fixture.Equal(t, "committed", receiptAfterRound(t, in, nil), "passing")
	in.Now = epoch.Add(time.Minute)
	fixture.Equal(t, "stale", receiptAfterRound(t, in, nil), "pending")
	in.Now, in.Renewed = in.Now.Add(time.Second), in.Now.Add(time.Second)
	fixture.Equal(t, "renewed", receiptAfterRound(t, in, nil), "not planned")
	ticketSnapshot(in)
	fixture.Equal(t, "after a current snapshot", receiptAfterRound(t, in, nil), "passing")
}

func TestAReceiptWaitsOutAnUndrain(t *testing.T) {
	in := liveInput(t)
	in.Record.Drains = record.Drains{{By: "ops", Since: epoch}}
	ticketSnapshot(in)
	fixture.Equal(t, "drained", receiptAfterRound(t, in, nil), "drained")
	in.Record.Drains, in.Now = nil, epoch.Add(time.Second)
	fixture.Equal(t, "undrained, and still critical", receiptAfterRound(t, in, nil), "pending")
	ticketSnapshot(in)
	fixture.Equal(t, "after a current snapshot", receiptAfterRound(t, in, nil), "passing")
}

func TestOnlyALastingRefusalRejectsATicket(t *testing.T) {
	in := liveInput(t)
	ticketSnapshot(in)
	for _, want := range []string{"pending", "pending", "rejected"} {
		fixture.Equal(t, "refused", receiptAfterRound(t, in, consul.ErrDenied), want)
		in.Now = in.Now.Add(10 * time.Second)
	}
	fixture.Equal(t, "retried", receiptAfterRound(t, in, nil), "passing")
}

func TestWhatIsKeptOutOfConsulHasARejectedTicket(t *testing.T) {
	in := liveInput(t)
	in.MaxInstances = 2
	ticketSnapshot(in)
	fixture.Equal(t, "over the limit", receiptAfterRound(t, in, nil), "rejected")

	in.Receive(deltaOf("a/web", &desired.Service{Tickets: []uint64{7}, Problems: []desired.Problem{{Message: "the policy"}}}))
	receiptAfterRound(t, in, nil)
	fixture.Equal(t, "refused", in.Receipts("a/web"), &rollcallv1.Receipts{Service: "a/web", Rejected: []uint64{7}, Cause: "the policy"})
}
