package oracle

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// heldName stands for the instances that one Service has under one Consul name.
type heldName struct{ service, name string }

func fold(name string) string { return strings.ToLower(name) }

func namesOf[V any](instances map[Instance]V) map[string]bool {
	names := map[string]bool{}
	for instance := range instances {
		names[fold(instance.Name)] = true
	}
	return names
}

// keeps reports whether instances under a name may stay without a hold.
func (w Want) keeps(name string) bool {
	return w.Refused || namesOf(w.Instances)[name] || namesOf(w.Blank)[name]
}

// hold is the least that a stream's latest snapshot makes its writer hold back. The
// writer counts at a moment that cannot be seen from outside, so until the ack
// whatever is in doubt counts against a hold.
type hold struct {
	sequence uint64
	// emptied are of Services that have no instance left, and unnamed of names that no Service keeps.
	emptied, unnamed map[heldName]bool
	// services and names are the most that the cluster may have had.
	services, names int
}

func (h hold) covers(held heldName) bool {
	if !h.emptied[held] && !h.unnamed[held] {
		return false
	}
	services, names := map[string]bool{}, map[string]bool{}
	for lost := range h.emptied {
		services[lost.service] = true
	}
	for lost := range h.unnamed {
		names[lost.name] = true
	}
	return isMass(len(services), h.services) || isMass(len(names), h.names)
}

func isMass(lost, of int) bool { return lost > 10 && 2*lost > of }

// expectHold looks at what the arriving snapshot would remove.
func (s *Stream) expectHold(wants map[string]Want) {
	o, cluster := s.oracle, s.cluster()
	next := hold{sequence: s.sequence, emptied: map[heldName]bool{}, unnamed: map[heldName]bool{}}
	names, kept := map[string]bool{}, map[string]bool{}
	for service := range o.truth {
		if service.Cluster != s.hello.GetClusterId() {
			continue
		}
		want, possible := wants[service.Name], s.possibleNames(service)
		maps.Copy(names, possible)
		maps.Copy(kept, namesOf(want.Instances))
		if len(possible) > 0 || o.disturbed(service) {
			next.services++
		}
		if o.disturbed(service) {
			next.names += namesPerService
		}
		for name := range possible {
			held := heldName{service.Name, name}
			if want.keeps(name) {
				kept[name] = true
				delete(cluster.held, held)
				continue
			}
			if cluster.lostAt[held].IsZero() {
				cluster.lostAt[held] = time.Now()
			}
			if s.losesOnlyNow(service, name) {
				next.unnamed[held] = true
				if want.empty() {
					next.emptied[held] = true
				}
			}
		}
	}
	maps.DeleteFunc(next.unnamed, func(held heldName, _ bool) bool { return kept[held.name] })
	next.names += len(names)
	s.hold = next
}

// namesPerService is the most that a Service has: one, and one for each port.
const namesPerService = 3

// possibleNames returns the names that a Service has in Consul, or is about to.
func (s *Stream) possibleNames(service Service) map[string]bool {
	names := namesOf(s.oracle.now.own[service])
	for _, v := range s.live(service.Name) {
		maps.Copy(names, namesOf(v.Instances))
	}
	return names
}

// losesOnlyNow reports whether a name is stored, and no earlier message may be removing it.
func (s *Stream) losesOnlyNow(service Service, name string) bool {
	held := heldName{service.Name, name}
	stays := !s.anyLive(service.Name, func(w Want) bool { return !namesOf(w.Instances)[name] })
	return namesOf(s.oracle.now.own[service])[name] && !s.oracle.disturbed(service) && (stays || s.hold.covers(held))
}

// release takes in a delta. One that gives a Service another name releases nothing
// that is known to be held.
func (s *Stream) release(service string, want Want) {
	maps.DeleteFunc(s.cluster().held, func(held heldName, _ bool) bool {
		return held.service == service && (want.keeps(held.name) || !want.Refused && len(want.Instances) == 0)
	})
	maps.DeleteFunc(s.hold.emptied, func(held heldName, _ bool) bool { return held.service == service })
	maps.DeleteFunc(s.hold.unnamed, func(held heldName, _ bool) bool { return held.service == service || want.keeps(held.name) })
}

// confirmHold takes in an ack. From then on the names are held whatever their count.
func (s *Stream) confirmHold(acked uint64) {
	if acked < s.hold.sequence {
		return
	}
	for _, held := range slices.AppendSeq(slices.Collect(maps.Keys(s.hold.emptied)), maps.Keys(s.hold.unnamed)) {
		if s.hold.covers(held) {
			s.cluster().held[held] = true
		}
	}
	s.hold = hold{}
}

// checkHold looks at a removal. Only a reap, or a snapshot from after the deadline, ends a hold.
func (c commit) checkHold(s *stored) {
	held, cluster := heldName{s.owner.Name, fold(s.identity.Name)}, c.stream.cluster()
	if !cluster.held[held] && !c.stream.hold.covers(held) || c.reaped[c.cluster] {
		return
	}
	latest := c.stream.snapshots[len(c.stream.snapshots)-1]
	if waited := latest.arrived.Sub(cluster.lostAt[held]); waited < c.config.ReapHold {
		c.violated(Hold, "%v was removed on a snapshot from %v into its hold", s, max(waited, 0))
	}
	delete(cluster.held, held)
}
