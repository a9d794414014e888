package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

const (
	kindNodePort = rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT
	kindIngress  = rollcallv1.EndpointKind_ENDPOINT_KIND_INGRESS

	// renewalPoll is how often a grace whose time is up looks for the renewal that ends it.
	renewalPoll = time.Second
)

// graces says, by Service and instance ID, since when an instance's address has been blank.
type graces map[string]map[string]time.Time

// newlyBlank returns the keys of the endpoints whose address has just gone blank.
// Only these can begin a grace: a load balancer that was a ClusterIP until now has
// lost nothing, and nor has a node that always had only its internal address.
func newlyBlank(before, after *desired.Service) (keys []catalog.Key) {
	blanks := after.Unsure()
	if len(blanks) == 0 {
		return nil
	}
	known := before != nil && before.Shared != nil
	hadKind, had := map[rollcallv1.EndpointKind]bool{}, map[catalog.Key]*rollcallv1.Endpoint{}
	for _, wanted := range cmp.Or(before, &desired.Service{}).Wanted {
		hadKind[wanted.Endpoint.GetKind()], had[wanted.Key] = true, wanted.Endpoint
	}
	for _, blank := range blanks {
		lostAddress := hadKind[blank.Endpoint.GetKind()] && !readdressed(before, after, blank, had)
		if old := had[blank.Key]; blank.Endpoint.GetKind() == kindNodePort {
			lostAddress = old != nil && (!old.GetFallback() || blank.Endpoint.GetAddressUnknown())
		}
		if lostAddress || !known {
			keys = append(keys, blank.Key)
		}
	}
	return keys
}

// readdressed reports whether an Ingress was blank before, and another has gained an
// address. An address that went is then that other's, and has been replaced.
func readdressed(before, after *desired.Service, blank *catalog.Wanted, had map[catalog.Key]*rollcallv1.Endpoint) bool {
	isSame := func(old *catalog.Wanted) bool { return old.Key == blank.Key }
	isGained := func(wanted *catalog.Wanted) bool {
		return wanted.Endpoint.GetKind() == kindIngress && had[wanted.Key] == nil
	}
	return blank.Endpoint.GetKind() == kindIngress && slices.ContainsFunc(before.Blank, isSame) && slices.ContainsFunc(after.Wanted, isGained)
}

// standIn is a blank endpoint at the address of the stored instance that it describes.
type standIn struct {
	*catalog.Wanted
	blank catalog.Key
}

// standIns returns one for each stored instance whose address is blank, by ID.
func standIns(want *desired.Service, stored []*catalog.Stored) map[string]standIn {
	if len(want.Unsure()) == 0 {
		return nil
	}
	byKey := map[catalog.Key]*catalog.Wanted{}
	for _, wanted := range slices.Concat(want.Wanted, want.Blank) {
		byKey[wanted.Key] = wanted
	}
	fallenBack := slices.ContainsFunc(stored, func(old *catalog.Stored) bool { return byKey[old.Key] != nil && replacesIngress(byKey[old.Key]) })
	found := map[string]standIn{}
	for _, old := range stored {
		blank := byKey[old.Key]
		if blank == nil {
			blank = blankFor(old, want.Blank)
		}
		if blank == nil || !blank.Unsure() || blank.Endpoint.GetAddress() == old.Address || fallenBack {
			continue
		}
		endpoint := proto.CloneOf(blank.Endpoint)
		endpoint.Address, endpoint.AddressUnknown, endpoint.Fallback = old.Address, false, false
		if wanted := catalog.Want(want.Shared, endpoint); wanted.Key == old.Key || old.Unmarked {
			found[old.ID] = standIn{wanted, blank.Key}
		}
	}
	return found
}

// blankFor returns the blank load balancer or Ingress that an instance stands for.
// Consul does not store the kind, but only a load balancer's check is one that rollcall adds.
func blankFor(old *catalog.Stored, blanks []*catalog.Wanted) *catalog.Wanted {
	for _, blank := range blanks {
		kind := blank.Endpoint.GetKind()
		fitsKind := old.Check.ID == "" || old.Check.Added() != (kind == kindIngress)
		if kind != kindNodePort && fitsKind && !old.Targeted && old.Port == int(blank.Endpoint.GetPort()) && old.Name == blank.Name() {
			return blank
		}
	}
	return nil
}

func replacesIngress(wanted *catalog.Wanted) bool {
	return wanted.Endpoint.GetFallback() && wanted.Endpoint.GetKind() != kindNodePort
}

// tendGraces begins the graces of addresses that have gone blank, and ends those of
// addresses that are back, or whose time is up on a current view of the cluster.
func (in *Input) tendGraces() {
	if len(in.graces)+len(in.wentBlank) == 0 {
		in.inheritedGraces = nil
		return
	}
	next := graces{}
	maps.Copy(next, in.graces)
	tend := func(service string) {
		instances := map[string]time.Time{}
		for id, stand := range standIns(in.want[service], in.storedOf(service)) {
			since, graced := in.graces[service][id]
			if graced && in.graceIsOver(since) {
				delete(in.dirty, service) // A delta in the same round must not pass for the reason.
			}
			if !graced && in.wentBlank[service][stand.blank] {
				since, graced = cmp.Or(in.inheritedGraces[waitKey(service, id)], in.Now), true
			}
			if graced && !in.graceIsOver(since) {
				instances[id] = since
			}
		}
		delete(next, service)
		if len(instances) > 0 {
			next[service] = instances
		}
		if !maps.EqualFunc(instances, in.graces[service], time.Time.Equal) {
			in.waitsChanged = true
			in.mark(service, byReap)
		}
	}
	for service := range in.wentBlank {
		tend(service)
	}
	for service, instances := range in.graces {
		_, dirty := in.dirty[service]
		if in.wentBlank[service] == nil && (dirty || slices.ContainsFunc(slices.Collect(maps.Values(instances)), in.graceIsOver)) {
			tend(service)
		}
	}
	in.graces, in.wentBlank, in.inheritedGraces = next, nil, nil
}

// graceIsOver needs the watcher's word, from after the deadline, that its view is
// current. Otherwise the address may be back, with the news still on its way.
func (in *Input) graceIsOver(since time.Time) bool {
	heard := slices.MaxFunc([]time.Time{in.Renewed, in.snapshotAt}, time.Time.Compare)
	return in.AddressGrace == 0 || !heard.Before(since.Add(in.AddressGrace)) && !in.outdated()
}

// graceDeadline returns when the first grace's time is up, or zero.
func (in *Input) graceDeadline() (first time.Time) {
	for _, instances := range in.graces {
		for _, since := range instances {
			first = earliest(first, since.Add(in.AddressGrace))
		}
	}
	return first
}

// withGrace returns what is wanted of a Service, with its instances in their grace
// in place of the endpoints that are only second choices.
func (in *Input) withGrace(service string, stored []*catalog.Stored) *desired.Service {
	want := in.want[service]
	if len(in.graces[service]) == 0 || want == nil {
		return want
	}
	graced, taken := *want, map[catalog.Key]bool{}
	graced.Wanted = nil
	for id, stand := range standIns(want, stored) {
		if _, inGrace := in.graces[service][id]; inGrace && !taken[stand.Key] {
			graced.Wanted, taken[stand.Key] = append(graced.Wanted, stand.Wanted), true
		}
	}
	for _, wanted := range want.Wanted {
		if !taken[wanted.Key] && !replacesIngress(wanted) {
			graced.Wanted = append(graced.Wanted, wanted)
		}
	}
	return &graced
}

// InGrace counts the instances that stay although their address is blank.
func (s *State) InGrace() (instances int) {
	for _, ids := range s.graces {
		instances += len(ids)
	}
	return instances
}

func (in *Input) graceProblems(service string) []desired.Problem {
	if len(in.graces[service]) == 0 {
		return nil
	}
	return []desired.Problem{{
		Reason: rollcallv1.RejectionReason_REJECTION_REASON_ADDRESS_UNKNOWN,
		Message: fmt.Sprintf("the address of its load balancer, Ingress or node has gone blank, so the last one stays in Consul for %v (--address-grace); "+
			"see why the controller that sets it has removed it", in.AddressGrace),
	}}
}
