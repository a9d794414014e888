package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/writer/internal/adopt"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// judged holds the owner of each instance, and which instances are kept.
type judged struct {
	adoption adopt.Adoption
	names    plan.Names
	kept     keep.Table
	// outdated holds the Services to judge again, each with the reason to log.
	outdated map[string]plan.Reason
	// recorded is set while the record is known to match the table and the adoption.
	recorded bool
}

// judge brings the table up to date for the outdated Services, and all that share a name with them.
func (m *Machine) judge(handover record.Handover) {
	seen, j := &m.seen, &m.judged
	for _, id := range j.kept.Overdue(seen.clock()) {
		m.mark(id, plan.ByReap)
	}
	for len(j.outdated) > 0 || seen.unjudgedSnapshot {
		seen.unjudgedSnapshot = false
		m.adopt()
		ids, services := j.outdated, make(map[string]keep.Service, len(j.outdated))
		j.outdated = map[string]plan.Reason{}
		for id, reason := range maps.Clone(ids) {
			services[id] = m.service(id)
			for _, other := range j.names.Set(id, namesOf(services[id])) {
				ids[other] = reason
			}
		}
		plan.Spread(j.names, ids)
		for id, reason := range ids {
			m.todo.Mark(id, reason)
		}
		view := keep.View{Policy: m.config.Policy, Clock: seen.clock(), Handover: handover, Marks: m.marks.shown(), Names: j.names}
		view.Service = func(id string) keep.Service {
			if service, ok := services[id]; ok {
				return service
			}
			return m.service(id)
		}
		changed, next := j.kept.Judge(view, slices.Collect(maps.Keys(ids)))
		j.recorded = j.recorded && !changed
		for _, id := range next {
			m.mark(id, plan.BySnapshot)
		}
	}
}

// adopt finds the owners of the unmarked instances beside the outdated Services.
func (m *Machine) adopt() {
	seen, j, before := &m.seen, &m.judged, m.judged.adoption
	var changed []keep.Service
	for _, id := range j.adoption.Match(seen.stored, seen.want, slices.Collect(maps.Keys(j.outdated))) {
		m.mark(id, plan.ByRepair)
		changed, j.recorded = append(changed, m.service(id)), false
	}
	for id, news := range keep.FollowOwners(changed, before.Of) {
		seen.note(id, news)
	}
}

// service gathers what is known of one Service or, for "namespace/", of the instances there that have no owner.
func (m *Machine) service(id string) keep.Service {
	s := keep.Service{ID: id, Stored: append(m.seen.stored.Of(id), m.judged.adoption.Of(id)...), News: m.seen.news[id]}
	s.Want = m.judged.adoption.Vet(id, m.seen.want.Of(id).Beside(s.Stored))
	if m.judged.adoption.Unsure(id) {
		s.Want = &desired.Service{}
	}
	return s
}

// namesOf returns the folded Consul names that a Service has or wants. Instances without an owner wait for no name.
func namesOf(s keep.Service) []string {
	if strings.HasSuffix(s.ID, "/") {
		return nil
	}
	names := s.StoredNames()
	for _, name := range s.Want.Names() {
		if !slices.Contains(names, name.Folded) {
			names = append(names, name.Folded)
		}
	}
	return names
}

// record returns the record that must be stored before any further write, and whether it differs from stored.
func (j *judged) record(stored record.Record) (_ record.Record, changed bool) {
	if j.recorded {
		return stored, false
	}
	rec, changed := j.kept.Record(stored)
	rec.Adopted = j.adoption.Scope
	changed = changed || rec.Adopted != stored.Adopted
	j.recorded = !changed
	return rec, changed
}

// dependsOnWrites reports whether a write for a Service may change what is kept or adopted, either for
// that Service or for another with the same Consul name.
func (j *judged) dependsOnWrites(id string) bool {
	for _, name := range j.names.Of(id) {
		if len(j.kept.Rows) > 0 && slices.ContainsFunc(j.names.Sharing(name), j.kept.Has) {
			return true
		}
	}
	return j.kept.Has(id) || len(j.adoption.Of(id)) > 0
}

// unmarked returns a Service for each namespace that has, or had, instances of consul-k8s.
func (j *judged) unmarked(stored *catalog.Inventory) []string {
	services := slices.Collect(maps.Keys(j.kept.Rows))
	if node := stored.Node(j.adoption.Scope.Node); node != nil {
		for _, instance := range node.Adoptable {
			services = append(services, instance.Service)
		}
	}
	return services
}

// sizeOn counts the cluster's instances on a node, with those that it is about to adopt.
func (j *judged) sizeOn(node *catalog.Node) int {
	if strings.EqualFold(node.Name, j.adoption.Scope.Node) {
		return len(node.Own) + j.adoption.Owned()
	}
	return len(node.Own)
}
