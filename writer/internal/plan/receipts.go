package plan

import (
	"cmp"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

// refusalsToReject is how often Consul must refuse a write before nobody should wait for
// it. One lost race must not let a rollout go on without Consul.
const refusalsToReject = 3

// progress is how far an instance has come. A ticket has the greatest of its instances'.
type progress int

const (
	leftOut progress = iota // no instance is wanted
	passing
	drained
	rejected
	pending
)

// Receipts says what has become of the tickets on a Service's endpoints, or is nil if
// there is nothing to say. Call it for the Services that State.Committed returns:
// whatever changes the answer has the Service planned again.
func (in *Input) Receipts(service string) *rollcallv1.Receipts {
	want := in.want[service]
	if want == nil || len(want.Tickets) == 0 {
		return nil
	}
	stored := in.Stored.Of(service)
	isStored, passesAt := map[catalog.Key]bool{}, map[catalog.Key]hostPort{}
	for _, instance := range stored {
		isStored[instance.Key] = true
		if instance.Check.Status == catalog.Ready.Status {
			passesAt[instance.Key] = hostPort{instance.Address, instance.Port}
		}
	}
	refused := in.retries.keptRefusing(service)
	tickets := map[uint64]progress{}
	for _, wanted := range in.withGrace(service, stored).Wanted {
		reached := pending
		switch {
		// A drain that has ended is not among these. Its checks are about to pass.
		case in.drains.Cover(service, wanted.Name()):
			reached = drained
		case passesAt[wanted.Key] == hostPortOf(wanted):
			reached = passing
		case refused[wanted.Digest] || in.overLimit[service] > 0 && !isStored[wanted.Key]:
			reached = rejected
		}
		for _, ticket := range wanted.Endpoint.GetTickets() {
			tickets[ticket] = max(tickets[ticket], reached)
		}
	}
	return in.receiptsOf(service, tickets)
}

func (in *Input) receiptsOf(service string, tickets map[uint64]progress) *rollcallv1.Receipts {
	r := &rollcallv1.Receipts{Service: service}
	for _, ticket := range in.want[service].Tickets {
		switch tickets[ticket] {
		case passing:
			r.Passing = append(r.Passing, ticket)
		case drained:
			r.Drained = append(r.Drained, ticket)
		case rejected, leftOut:
			r.Rejected = append(r.Rejected, ticket)
		}
	}
	if len(r.Rejected) > 0 {
		r.Cause = in.whyRejected(service)
	}
	if len(r.Passing)+len(r.Drained)+len(r.Rejected) == 0 {
		return nil
	}
	return r
}

// whyRejected prefers the problems that keep instances out to those that only drop a tag.
func (in *Input) whyRejected(service string) (cause string) {
	for _, problem := range slices.Concat(in.want[service].Problems, in.graceProblems(service), in.limitProblems(service), in.retries.problems(service)) {
		cause = problem.Message
	}
	return cmp.Or(cause, "it has no address")
}

// keptRefusing returns the digests of a Service's instances that Consul keeps refusing to write.
func (r retries) keptRefusing(service string) map[catalog.Digest]bool {
	if r[service] == nil {
		return nil
	}
	digests := map[catalog.Digest]bool{}
	for id, retry := range r[service].changes {
		if id.kind != Remove && retry.failures >= refusalsToReject {
			digests[id.digest] = true
		}
	}
	return digests
}
