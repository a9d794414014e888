package desired

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

// maxProblems bounds what is reported of one Service.
const maxProblems = 8

// draft is a Service that is still receiving updates.
type draft struct {
	shared    *catalog.Shared     // nil after a refusal
	refusal   *rollcallv1.Refusal // nil after a definition
	refused   bool
	guess     string
	problems  []Problem
	endpoints endpointSet
	faults    map[rules.Identity]Problem
	backends  map[string]*rollcallv1.Endpoint // by address
	denied    deniedTags

	stateBytes, endpointBytes int
}

func (d *draft) usage() usage {
	if d == nil {
		return usage{}
	}
	return usage{services: 1, endpoints: len(d.endpoints.all) + len(d.backends), bytes: d.stateBytes + d.endpointBytes}
}

func (d *draft) hasEndpoints() bool { return d != nil && len(d.endpoints.all) > 0 }

func (d *draft) refuse(refusal *rollcallv1.Refusal) {
	problem := Problem{
		Reason:      rollcallv1.RejectionReason_REJECTION_REASON_REFUSED,
		Message:     fmt.Sprintf("%.500s", refusal.GetReason()),
		FromWatcher: true,
	}
	*d = draft{refusal: refusal, refused: true, problems: []Problem{problem}, stateBytes: proto.Size(refusal)}
}

// define replaces the shared fields. The endpoints are kept even under a bad
// name, so that a later definition need not repeat them.
func (d *draft) define(limits Limits, service string, definition *rollcallv1.Definition, earlier *draft) {
	tags, badTags := rules.Tags(definition.GetTags())
	meta, badMeta := rules.Meta(definition.GetMeta())
	portTags, badPortTags := portTagsOf(definition)
	omitted := slices.Concat(badTags, badMeta, badPortTags)
	weight := max(definition.GetWeight(), 1)
	if weight > rules.MaxWeight {
		omitted = append(omitted, fmt.Errorf("weight %d is above %d", weight, rules.MaxWeight))
		weight = 1
	}
	d.shared = &catalog.Shared{
		Cluster: limits.Cluster, Service: service, Name: definition.GetConsulName(), Tags: tags, Meta: catalog.PairsOf(meta), Weight: int(weight),
		PortTags: portTags,
	}
	d.denied.takeFromShared(limits, d.shared)
	if earlier != nil && d.shared.Equal(earlier.shared) {
		d.shared = earlier.shared
	}
	d.stateBytes, d.problems, d.refusal = proto.Size(definition), nil, nil
	d.guess = fmt.Sprintf("%.500s", definition.GetGuess())

	var problem Problem
	if problem, d.refused = limits.nameProblem(service, d.shared.Name); d.refused {
		d.problems = append(d.problems, problem)
	}
	for _, err := range omitted[:min(len(omitted), maxProblems)] {
		d.problems = append(d.problems, partOmitted(err))
	}
	for _, wanted := range d.endpoints.all {
		d.put(limits, catalog.Want(d.shared, wanted.Endpoint))
	}
}

func (d *draft) upsert(limits Limits, endpoint *rollcallv1.Endpoint, earlier *draft) {
	identity := rules.IdentityOf(endpoint)
	if identity.Backend {
		if d.backends == nil {
			d.backends = map[string]*rollcallv1.Endpoint{}
		}
		d.endpointBytes += proto.Size(endpoint) - proto.Size(d.backends[identity.Address])
		d.backends[identity.Address] = endpoint
		return
	}
	endpoint = d.denied.takeFromEndpoint(limits, identity, endpoint)
	if earlier != nil && earlier.shared == d.shared {
		if same := earlier.endpoints.get(identity); same != nil && proto.Equal(same.Endpoint, endpoint) {
			d.put(limits, same)
			return
		}
	}
	d.put(limits, catalog.Want(d.shared, endpoint))
}

// put adds or replaces an endpoint, which must be under the present definition.
func (d *draft) put(limits Limits, wanted *catalog.Wanted) {
	if old := d.endpoints.put(wanted); old != nil {
		d.endpointBytes -= proto.Size(old.Endpoint)
	}
	d.endpointBytes += proto.Size(wanted.Endpoint)

	identity := identityOf(wanted)
	delete(d.faults, identity)
	if problem, faulty := limits.endpointProblem(wanted); faulty {
		if d.faults == nil {
			d.faults = map[rules.Identity]Problem{}
		}
		d.faults[identity] = problem
	}
}

func (d *draft) remove(endpoint *rollcallv1.Endpoint) {
	identity := rules.IdentityOf(endpoint)
	if old := d.endpoints.remove(identity); old != nil {
		d.endpointBytes -= proto.Size(old.Endpoint)
	}
	if identity.Backend {
		d.endpointBytes -= proto.Size(d.backends[identity.Address])
		delete(d.backends, identity.Address)
	}
	delete(d.denied.hostnames, identity)
	delete(d.faults, identity)
}

// service returns a copy that later updates leave alone, or nil for no draft.
func (d *draft) service() *Service {
	if d == nil {
		return nil
	}
	backends := slices.Collect(maps.Values(d.backends))
	if d.refusal != nil {
		return &Service{Name: d.refusal.GetConsulName(), Backends: backends, Known: d.refusal.GetListsBackends(), Problems: d.problems}
	}
	service := &Service{
		Shared: d.shared, Name: d.shared.Name, Wanted: make([]*catalog.Wanted, 0, len(d.endpoints.all)),
		Backends: backends, Known: true, guess: d.guess,
	}
	var faults []Problem
	for _, wanted := range d.endpoints.all {
		fault, faulty := d.faults[identityOf(wanted)]
		if faulty {
			faults = append(faults, fault)
		}
		service.add(wanted, faulty)
		service.Tickets = append(service.Tickets, wanted.Endpoint.GetTickets()...)
	}
	slices.Sort(service.Tickets)
	service.Tickets = slices.Compact(service.Tickets)
	switch {
	case d.refused && len(d.endpoints.all) == 0 && d.problems[0].Reason == rollcallv1.RejectionReason_REJECTION_REASON_POLICY:
		return service // The Service registers nothing, so the policy has nothing to forbid.
	case d.refused:
		return service.refuse(d.problems[0])
	}
	slices.SortFunc(faults, func(a, b Problem) int { return cmp.Compare(a.Message, b.Message) })
	faults = slices.Compact(faults)
	service.Problems = slices.Concat(d.problems, d.denied.problems(), faults[:min(len(faults), maxProblems)])
	return service
}

func (l Limits) endpointProblem(wanted *catalog.Wanted) (Problem, bool) {
	if err := checkEndpoint(wanted.Endpoint); err != nil {
		return partOmitted(err), true
	}
	if wanted.Endpoint.GetPortName() == "" {
		return Problem{}, false
	}
	problem, faulty := l.nameProblem(wanted.Shared.Service, wanted.Name())
	if problem.Reason == rollcallv1.RejectionReason_REJECTION_REASON_REFUSED {
		problem = partOmitted(errors.New(problem.Message))
	}
	return problem, faulty
}

func checkEndpoint(e *rollcallv1.Endpoint) error {
	if err := rules.Address(e.GetAddress()); err != nil && !e.GetAddressUnknown() {
		return fmt.Errorf("an endpoint's %w", err)
	}
	switch {
	case e.GetAddressUnknown() && e.GetAddress() != "":
		return fmt.Errorf("endpoint %.80q has both an address and address_unknown", e.GetAddress())
	case e.GetPort() > math.MaxUint16:
		return fmt.Errorf("endpoint %s has port %d, which is above %d", e.GetAddress(), e.GetPort(), math.MaxUint16)
	case e.GetKind() == rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT && e.GetNodeName() == "":
		return fmt.Errorf("node port endpoint %s has no node_name", e.GetAddress())
	case max(len(e.GetNodeName()), len(e.GetZone()), len(e.GetRefKind()), len(e.GetRefName()), len(e.GetHostnameTag())) > rules.MaxMetaValueBytes:
		return fmt.Errorf("endpoint %s has a node_name, zone, ref_kind, ref_name or hostname_tag of more than %d bytes", e.GetAddress(), rules.MaxMetaValueBytes)
	}
	return nil
}

func partOmitted(err error) Problem {
	return Problem{Reason: rollcallv1.RejectionReason_REJECTION_REASON_PART_OMITTED, Message: "left out: " + err.Error()}
}
