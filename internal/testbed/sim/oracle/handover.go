package oracle

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// Handover is the rule that an ID changes hands only as an operator has said, and with no gap.
const Handover Promise = "the handover"

// handover is the last change of an ID's hands.
type handover struct {
	// index is that of the Raft entry. Instances from before it are outgoing.
	index uint64
	// hello is when the new cluster's stream opened. Their time cannot have begun earlier.
	hello time.Time
}

// Offers says that an operator is about to name an ID's successor or, with "", to withdraw one.
func (o *Oracle) Offers(cluster, uid string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.offers[cluster] = append(o.offers[cluster], uid)
}

// noteEra adds to the history of a Service in one Kubernetes cluster, and reports
// whether that cluster has the ID. The first to use an ID has it until a record says otherwise.
func (o *Oracle) noteEra(uid string, service Service, e era) (holds bool) {
	if o.sources[uid] == nil {
		o.sources[uid] = map[Service]history{}
	}
	o.sources[uid][service] = append(o.sources[uid][service], e)
	if o.holders[service.Cluster] == "" {
		o.holders[service.Cluster] = uid
	}
	return o.holders[service.Cluster] == uid
}

// noteHolder has the truth follow the UID in a record that has changed.
func (o *Oracle) noteHolder(cluster string, was, is Record, entry model.Entry) {
	if entry.Restore || is.Index == 0 {
		delete(o.handovers, cluster)
	}
	if is.Index == 0 || is.UID == o.holders[cluster] {
		return
	}
	o.holders[cluster] = is.UID
	for service, h := range o.sources[is.UID] {
		o.history[service], o.truth[service] = h, h[len(h)-1].Want
		delete(o.steady, service)
	}
	clear(o.cluster(cluster).held)
	if s := o.author(is); s != nil && was.Index != 0 && !entry.Restore {
		o.handovers[cluster] = handover{entry.Index, s.opened}
		clear(o.cluster(cluster).lostAt) // What the new cluster lacks gets a full hold.
	}
}

// checkSuccession looks at what a transaction makes of a record's UID and successor.
// Since only the record's stream may write, it also keeps the old cluster from writing.
func (c commit) checkSuccession(next Record) {
	was, offers := c.record, c.offers[c.cluster]
	switch {
	case was.Index == 0 || next.Index == 0:
	case next.UID != was.UID && next.UID != was.Successor:
		c.violated(Handover, "%s went from %s to %s, though its successor was %q", c.cluster, was.UID, next.UID, was.Successor)
	case next.UID != was.UID, next.Successor == was.Successor:
	case next.Stream != was.Stream:
		c.violated(Handover, "a hello changed the successor of %s from %q to %q", c.cluster, was.Successor, next.Successor)
	case !slices.Contains(offers, next.Successor) && (next.Successor != "" || !slices.Contains(offers, next.UID)):
		c.violated(Handover, "the successor of %s became %q, which nobody has ordered", c.cluster, next.Successor)
	}
}

// checkOutgoing looks at a removal by a stream. An old instance of a Service that both
// clusters have stays until a new one is ready, or its time is up.
func (c commit) checkOutgoing(s *stored) {
	h := c.handovers[c.cluster]
	if s.row.ModifyIndex >= h.index || time.Since(h.hello) >= c.config.ReapHold || c.reaped[c.cluster] || c.stream.mayBeFull(c.before) {
		return
	}
	lacksOrReplaces := func(want Want) bool { return want.Instances == nil || want.hasAt(s.identity) }
	if c.stream.anyLive(s.owner.Name, lacksOrReplaces) {
		return
	}
	for instance, copies := range c.after.own[s.owner] {
		wantedReady := c.stream.anyLive(s.owner.Name, func(want Want) bool { return want.Instances[instance].Ready })
		if wantedReady && slices.ContainsFunc(copies, func(s *stored) bool { return s.look().Ready }) {
			return
		}
	}
	c.violated(Handover, "%v was removed %v into a handover, with no new instance ready", s, time.Since(h.hello))
}

// hasAt reports whether an instance of any name is wanted at the same address and port.
func (w Want) hasAt(at Instance) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(w.Instances)), func(i Instance) bool { return i.Address == at.Address && i.Port == at.Port })
}

// mayKeepOutgoing reports whether an ack may leave instances that the stream does not want.
func (s *Stream) mayKeepOutgoing(record Record, service string, have []*stored) bool {
	noneReady := func(want Want) bool {
		return want.Instances != nil && !slices.ContainsFunc(slices.Collect(maps.Values(want.Instances)), func(look Look) bool { return look.Ready })
	}
	outgoing := slices.ContainsFunc(have, func(old *stored) bool { return old.row.ModifyIndex <= record.Handover.Index })
	return outgoing && (s.anyLive(service, noneReady) || s.sharesName(service))
}

// sharesName reports whether another Service has a Consul name of one Service's stored
// instances, or is refused and so may have. Outgoing ones may then wait for that Service.
func (s *Stream) sharesName(service string) bool {
	names := namesOf(s.oracle.now.own[Service{s.hello.GetClusterId(), service}])
	for other, d := range s.services {
		if other != service && (d.definition == nil || names[fold(d.definition.GetConsulName())]) {
			return true
		}
	}
	return false
}
