package plan

import "maps"

const (
	// bulk is the number of changes, some four transactions, past which a round holds up deltas.
	bulk = 256
	// replansPerBulk bounds the cost of planning bulk work again after each pause.
	replansPerBulk = 250
	// patienceFactor is how many times its own size a piece of bulk work may be outdone, by
	// deltas and by its own growth. Then it runs to its end, so that its removals and the ack come.
	patienceFactor = 2
)

// backlog is what is known of bulk work that has paused for deltas. The zero value is none.
type backlog struct {
	// size is how many changes it had at first, and spent how many have been committed since.
	size, spent int
}

func (b backlog) outOfPatience() bool { return b.size > 0 && b.spent > patienceFactor*b.size }

// round plans the Services that are due. Where that is bulk work, the urgent ones
// get a round of their own first, and the bulk may pause for deltas.
func (in *Input) round() Plan {
	due := in.dueServices()
	if in.Whole || in.backlog.outOfPatience() {
		return in.changes(due, in.retries)
	}
	// A backlog is known to be bulk, and is not planned just to find that out.
	first := due
	if in.backlog.size > 0 {
		first = only(due, func(service string) bool { return in.touched[service] })
	}
	p := in.changes(first, in.retries)
	if in.backlog.size == 0 && p.size() <= bulk {
		return p
	}
	if urgent := in.urgent(p, due); len(urgent) > 0 && len(urgent) < len(due) {
		// The rest may make room under the limit, so only a whole round can reject for it.
		if express := in.changes(urgent, in.retries); len(express.overLimit) == 0 {
			express.Partial, express.wholeSize = true, p.size()
			return in.pausable(express)
		}
	}
	if len(first) < len(due) {
		p = in.changes(due, in.retries)
	}
	return in.pausable(p)
}

// urgent returns the Services of a plan that have few changes, if a delta has touched them or a
// snapshot moves their traffic. It leaves out any that shares a Consul name with the rest, as
// one may be replacing the other.
func (in *Input) urgent(p Plan, due map[string]Reason) map[string]Reason {
	counts, moving := p.counts(), p.movingTraffic()
	urgent := only(p.Services, func(service string) bool {
		return counts[service] <= bulk && (in.touched[service] || in.dirty[service] == bySnapshot && moving[service])
	})
	if len(urgent) == 0 {
		return nil
	}
	later := map[string]bool{}
	for service := range due {
		if _, isUrgent := urgent[service]; !isUrgent {
			maps.Copy(later, in.namesOf(service))
		}
	}
	for size := 0; size != len(urgent); {
		size = len(urgent)
		for service := range urgent {
			if names := in.namesOf(service); overlap(names, later) {
				delete(urgent, service)
				maps.Copy(later, names)
			}
		}
	}
	return urgent
}

// namesOf returns the folded Consul names that a Service has or wants.
func (in *Input) namesOf(service string) map[string]bool {
	names := in.want[service].Names()
	maps.Copy(names, foldedNames(in.storedOf(service)))
	return names
}

func overlap(few, many map[string]bool) bool {
	for name := range few {
		if many[name] {
			return true
		}
	}
	return false
}

func only(services map[string]Reason, keep func(service string) bool) map[string]Reason {
	kept := map[string]Reason{}
	for service, reason := range services {
		if keep(service) {
			kept[service] = reason
		}
	}
	return kept
}

// counts returns how many changes each Service has, apart from those that have failed before.
func (p Plan) counts() map[string]int {
	counts := map[string]int{}
	for _, change := range p.Writes.Fresh {
		counts[change.Subject().Service]++
	}
	for _, r := range p.removals {
		counts[r.changes[0].Old.Service] += len(r.changes)
	}
	return counts
}

// movingTraffic returns the Services that lose an instance, or of which one changes its status.
func (p Plan) movingTraffic() map[string]bool {
	moving := map[string]bool{}
	for _, change := range p.Writes.Fresh {
		if change.Old != nil && change.Old.Check.Status != change.New.Check.Status {
			moving[change.New.Service] = true
		}
	}
	for _, r := range p.removals {
		moving[r.changes[0].Old.Service] = true
	}
	return moving
}

func (p Plan) size() int {
	size := len(p.Writes.Fresh)
	for _, r := range p.removals {
		size += len(r.changes)
	}
	return size
}

func (p Plan) additions() (count int) {
	for _, changes := range [][]Change{p.Writes.Fresh, p.Writes.Retried} {
		for _, change := range changes {
			if change.Kind == Add {
				count++
			}
		}
	}
	return count
}

// pausable lets bulk work pause, unless the cluster is past its limit until the removals. A Service
// may keep as many instances as it has, so one that was planned again there would keep too many.
func (in *Input) pausable(p Plan) Plan {
	isBulk := p.size() > bulk || in.backlog.size > 0 && !p.Partial // however little of it is left
	if isBulk && (in.MaxInstances == 0 || p.additions() <= max(in.room(), 0)) {
		p.PauseAfter = max(p.size()/replansPerBulk, 1)
	}
	return p
}

// Begin takes in a plan that is about to be committed. Its Services are dirty until that has
// ended: one that was only due, since it fitted the limit again, may not seem to when half written.
func (s *State) Begin(p Plan) {
	for service, reason := range p.Services {
		s.mark(service, reason)
	}
}

// Paused takes in a round that has stopped for news after so many changes. Its Services stay dirty.
func (s *State) Paused(p Plan, committed int) {
	if s.backlog.size == 0 {
		s.backlog.size = max(p.size(), p.wholeSize)
	}
	s.backlog.spent += committed
	s.touched = nil
}

func (p Plan) leavesOut(service string) bool {
	_, planned := p.Services[service]
	return !planned
}
