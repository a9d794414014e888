package oracle

import "time"

// hold is the least that a stream's writer must be holding back. The writer
// counts at a moment that cannot be seen from outside, so whatever is in doubt
// counts against a hold.
type hold struct {
	services map[string]bool
	// of is the most Services that the cluster may have had.
	of    int
	since time.Time
}

func (h hold) covers(name string) bool {
	return h.services[name] && len(h.services) > 10 && 2*len(h.services) > h.of
}

// expectHold looks at what the arriving snapshot would remove.
func (s *Stream) expectHold() {
	o, cluster := s.oracle, s.hello.GetClusterId()
	next := hold{services: map[string]bool{}, since: time.Now()}
	for service := range o.truth {
		present := o.now.own[service] != nil
		if service.Cluster != cluster || !present && !o.disturbed(service) && !s.anyLive(service.Name, func(w Want) bool { return !w.empty() }) {
			continue
		}
		next.of++
		// A Service that deltas have named since the last ack counts as explicit.
		known := s.services == nil || len(s.live(service.Name)) == 1 && !s.anyLive(service.Name, Want.empty)
		if present && !o.disturbed(service) && s.arriving[service.Name].want().empty() && (known || s.hold.covers(service.Name)) {
			next.services[service.Name] = true
		}
		if s.hold.covers(service.Name) {
			next.since = s.hold.since
		}
	}
	if since := RecordOf(o.now.State, cluster).HeldSince; !since.IsZero() && since.Before(next.since) {
		next.since = since
	}
	s.hold = next
}
