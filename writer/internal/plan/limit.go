package plan

import (
	"cmp"
	"fmt"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// sizing is what one Service has and wants, apart from what is held or outgoing.
type sizing struct {
	service string
	want    *desired.Service
	stored  []*catalog.Stored
	// growth is how many more instances it wants than it has, and may be negative.
	growth int
	// outgoing are its instances from before a handover.
	outgoing []*catalog.Stored
}

func sizingOf(service string, want *desired.Service, stored, outgoing []*catalog.Stored) sizing {
	s := sizing{service: service, want: want, stored: stored, growth: -len(stored), outgoing: outgoing}
	if want.Refused() {
		s.growth = 0
	} else if want != nil {
		s.growth += len(want.Wanted) + len(spared(want, stored))
	}
	return s
}

// size counts the cluster's instances, with those that it is about to adopt.
func (in *Input) size() int {
	_, size := in.Stored.Size()
	return size + in.toAdopt()
}

// room returns how many more instances the cluster may have. Held ones do not count,
// or a lost prefix would keep the new names out. Nor do outgoing ones, which wait for new ones.
func (in *Input) room() int {
	_, held := in.Held()
	return in.MaxInstances - in.size() + held + in.Outgoing()
}

// applyLimit lets Services grow while there is room, the least growth first. It cuts
// the others down to the size that they have, and returns by how much.
func (in *Input) applyLimit(sizings []sizing) (over map[string]int) {
	var growing []*sizing
	total, shrinkage := 0, 0
	for i, s := range sizings {
		shrinkage += max(-s.growth, 0)
		shrinkage += len(s.outgoing) - in.outgoing[s.service] // room has those of the last plan
		if s.growth > 0 {
			growing, total = append(growing, &sizings[i]), total+s.growth
		}
	}
	if in.MaxInstances == 0 || in.size()+total-shrinkage <= in.MaxInstances {
		return nil
	}
	slices.SortStableFunc(growing, func(a, b *sizing) int { return cmp.Compare(a.growth, b.growth) })
	room := in.room() + shrinkage
	over = map[string]int{}
	for _, s := range growing {
		if s.growth <= room {
			room -= s.growth
		} else {
			over[s.service], s.want = s.growth, s.withoutGrowth()
		}
	}
	return over
}

// withoutGrowth keeps ready endpoints first, so that a Service at the limit still
// follows its pods, and of those the ones that are stored.
func (s sizing) withoutGrowth() *desired.Service {
	isStored := map[catalog.Key]bool{}
	for _, old := range s.stored {
		isStored[old.Key] = true
	}
	last := map[bool]int{false: 1}
	cut := *s.want
	cut.Wanted = slices.SortedFunc(slices.Values(cut.Wanted), func(a, b *catalog.Wanted) int {
		return cmp.Or(last[a.Endpoint.GetReady()]-last[b.Endpoint.GetReady()], last[isStored[a.Key]]-last[isStored[b.Key]], cmp.Compare(a.Key, b.Key))
	})
	cut.Wanted = cut.Wanted[:len(cut.Wanted)-s.growth]
	return &cut
}

// nowFitting returns the Services over the limit for which there is room now.
func (in *Input) nowFitting() (services []string) {
	if len(in.overLimit) == 0 {
		return nil
	}
	room := in.room()
	for service, growth := range in.overLimit {
		if growth <= room {
			services = append(services, service)
		}
	}
	return services
}

func (in *Input) limitProblems(service string) []desired.Problem {
	if in.overLimit[service] == 0 {
		return nil
	}
	return []desired.Problem{{
		Reason: rollcallv1.RejectionReason_REJECTION_REASON_LIMIT,
		Message: fmt.Sprintf("its endpoints would take the cluster past the %d instances that the writer allows it, so it gets no more than it has; "+
			"raise the writer's --max-instances or its policy's maxInstances, or sync less", in.MaxInstances),
	}}
}
