package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// hold is what a snapshot has lost and Consul keeps for now: by Service, the Consul names.
type hold map[string]map[string]heldName

// heldName stands for the instances that one Service has under one Consul name.
type heldName struct {
	since time.Time
	// renamed is set once the Service has been described under another name. From
	// then on no delta releases the old one: the flag that made it may have been lost.
	renamed bool
	// gone is set while a delta has left a renamed Service without endpoints.
	gone bool
}

// follow takes in a delta that names a Service, and reports whether that releases anything.
func (h hold) follow(service string, want *desired.Service) (released bool) {
	for name, held := range h[service] {
		held.renamed = held.renamed || renames(want, name)
		if want.Names()[name] || want.Emptied() && !held.renamed {
			delete(h[service], name)
			released = true
			continue
		}
		held.gone = hasNoEndpoint(want)
		h[service][name] = held
	}
	if len(h[service]) == 0 {
		delete(h, service)
	}
	return released
}

// renames reports whether a Service that wants no instance under a name is described
// under another. Endpoints whose address is blank have a name too.
func renames(want *desired.Service, name string) bool {
	hasName := func(blank *catalog.Wanted) bool { return catalog.Fold(blank.Name()) == name }
	return !hasNoEndpoint(want) && !slices.ContainsFunc(want.Blank, hasName)
}

func hasNoEndpoint(want *desired.Service) bool { return want.Emptied() && len(want.Unsure()) == 0 }

// mayJoinHold reports whether a delta ends a refusal during a hold. The snapshot
// that began the hold could not show whether it renames that Service too.
func (in *Input) mayJoinHold(service string, want *desired.Service) bool {
	return in.Record.Holding() && in.Refuses(service) && !want.Refused() && !hasNoEndpoint(want)
}

// noteCorrected has the names that a Service loses held, however few others still are.
func (s *State) noteCorrected(service string) {
	if s.corrected == nil {
		s.corrected = map[string]bool{}
	}
	s.corrected[service], s.unjudged = true, true
}

// judgeSnapshot decides what of a new snapshot's removals is held. Each name waits
// from the snapshot that first lost it, and only a later snapshot ends the wait.
func (in *Input) judgeSnapshot() {
	unwanted, mass := in.losses()
	next := hold{}
	for _, loss := range unwanted {
		held, wasHeld := in.held[loss.service][loss.name]
		if !wasHeld {
			held.since, wasHeld = in.inheritedHold[waitKey(loss.service, loss.name)]
		}
		joins := loss.counts && (mass || in.corrected[loss.service])
		switch {
		case wasHeld && !in.snapshotAt.Before(held.since.Add(in.ReapHold)):
			if !in.Refuses(loss.service) {
				in.dirty[loss.service] = byReap
			}
			continue
		case !wasHeld && !joins:
			continue
		case !wasHeld:
			held.since = in.Now
		}
		want := in.want[loss.service]
		held.renamed, held.gone = held.renamed || renames(want, loss.name), held.gone && hasNoEndpoint(want)
		if next[loss.service] == nil {
			next[loss.service] = map[string]heldName{}
		}
		next[loss.service][loss.name] = held
	}
	in.held, in.waitsChanged = next, true
	in.inheritedHold, in.corrected, in.unjudged = nil, nil, false
}

// loss is a Consul name under which a Service has instances, and is not known to want any.
type loss struct {
	service, name string
	// counts is false if a delta asked for the removal, if the Service has only moved off a
	// name that another keeps, or if it is refused. Such a loss begins no hold, but keeps one.
	counts bool
}

// losses returns what the wanted state would take from Consul, and whether that is too much.
// A refused Service cannot lose anything, so it is left out of the whole that losses are a share of.
func (in *Input) losses() (unwanted []loss, mass bool) {
	kept := map[string]bool{}
	for _, want := range in.want {
		maps.Copy(kept, want.Names())
	}
	judged, present, emptied := 0, map[string]bool{}, map[string]bool{}
	for _, service := range in.storedServices() {
		stored := in.storedOf(service)
		want := in.withGrace(service, stored)
		wanted := want.Names()
		maps.Copy(wanted, foldedNames(spared(want, stored)))
		maps.Copy(kept, wanted)
		if want.Refused() {
			for name := range wanted {
				unwanted = append(unwanted, loss{service: service, name: name})
			}
			continue
		}
		judged++
		for name := range foldedNames(stored) {
			present[name] = true
			if !wanted[name] {
				unwanted = append(unwanted, loss{service: service, name: name})
			}
		}
		if want.Emptied() && !in.emptied[service] {
			emptied[service] = true
		}
	}
	lostNames := map[string]bool{}
	for i, loss := range unwanted {
		nameIsLost := !kept[loss.name] && !in.emptied[loss.service]
		unwanted[i].counts = nameIsLost || emptied[loss.service]
		if nameIsLost {
			lostNames[loss.name] = true
		}
	}
	holding := in.Record.Holding()
	return unwanted, rules.IsMassRemoval(len(emptied), judged, holding) || rules.IsMassRemoval(len(lostNames), len(present), holding)
}

// divideHeld splits a Service's instances into those that are held and the rest.
func (in *Input) divideHeld(service string, stored []*catalog.Stored) (held, rest []*catalog.Stored) {
	names := in.held[service]
	if len(names) == 0 {
		return nil, stored
	}
	for _, old := range stored {
		if _, isHeld := names[catalog.Fold(old.Name)]; isHeld {
			held = append(held, old)
		} else {
			rest = append(rest, old)
		}
	}
	return held, rest
}

// heldReadiness says what is known of a held instance's endpoint. That a snapshot
// lacks the Service says nothing, as that snapshot is what is in doubt.
func (in *Input) heldReadiness(service string, instances []*catalog.Stored) func(*catalog.Stored) readiness {
	want := in.want[service]
	isReady, blanks := readyAddresses(want), blanksOf(want, instances)
	described := !want.Emptied() && !want.Spares() && len(want.Blank) == 0
	return func(old *catalog.Stored) readiness {
		held := in.held[service][catalog.Fold(old.Name)]
		endpointReady, listed := isReady[hostPort{old.Address, old.Port}]
		if blank := blanks[old]; blank != nil && held.renamed && !listed {
			endpointReady, listed = blank.Endpoint.GetReady(), true
		}
		if !listed && in.fromOldCluster(old) { // The new cluster cannot know of the old one's pods.
			return unknown
		}
		if held.gone || (described || listed) && !endpointReady {
			return notReady
		}
		return unknown
	}
}

// blanksOf finds the endpoints with a blank address that instances stand for,
// whatever the Service is called now.
func blanksOf(want *desired.Service, instances []*catalog.Stored) map[*catalog.Stored]*catalog.Wanted {
	unsure := want.Unsure()
	if len(unsure) == 0 {
		return nil
	}
	names, found := map[string]bool{}, map[*catalog.Stored]*catalog.Wanted{}
	for _, old := range instances {
		names[old.Name] = true
	}
	nodePorts, byPort := map[catalog.Key]*catalog.Wanted{}, map[int]*catalog.Wanted{}
	for _, blank := range unsure {
		if blank.Endpoint.GetKind() != kindNodePort {
			byPort[int(blank.Endpoint.GetPort())] = blank
			continue
		}
		for name := range names {
			nodePorts[catalog.KeyOf(blank.Shared.Cluster, blank.Shared.Service, name, rules.IdentityOf(blank.Endpoint))] = blank
		}
	}
	for _, old := range instances {
		found[old] = nodePorts[old.Key]
		if found[old] == nil && !old.Targeted {
			found[old] = byPort[old.Port]
		}
	}
	return found
}

// holdDeadline returns when the first held name has waited long enough, or zero.
func (in *Input) holdDeadline() time.Time {
	if !in.Record.Holding() {
		return time.Time{}
	}
	return in.Record.HeldSince.Add(in.ReapHold)
}

// BeganHold reports whether the plan at Now has begun to hold anything.
func (in *Input) BeganHold() bool {
	for _, names := range in.held {
		for _, held := range names {
			if held.since.Equal(in.Now) {
				return true
			}
		}
	}
	return false
}

// heldRefusals returns the part of the hold that outlasts a reap. The instances of a refused
// Service stay anyway, so no operator has seen their removal listed and confirmed it.
func (s *State) heldRefusals() hold {
	refused := maps.Clone(s.held)
	maps.DeleteFunc(refused, func(service string, _ map[string]heldName) bool { return !s.Refuses(service) })
	return refused
}

// Reaped returns the Services whose hold has ended, and whose removal is still to be committed.
func (s *State) Reaped() map[string]Reason {
	reaped := maps.Clone(s.dirty)
	maps.DeleteFunc(reaped, func(_ string, reason Reason) bool { return reason != byReap })
	return reaped
}

// Held returns the Services with a removal that is held, in no order, and counts those instances.
func (in *Input) Held() (services []string, instances int) {
	for service := range in.held {
		held, _ := in.divideHeld(service, in.storedOf(service))
		services, instances = append(services, service), instances+len(held)
	}
	return services, instances
}
