package oracle

import (
	"cmp"
	"slices"
	"time"
)

// checkOwner reports whether the change is to an own instance, which the other
// checks are about.
func (c commit) checkOwner(change change) bool {
	s := cmp.Or(change.before, change.after)
	_, nodeStays := c.after.Nodes[s.key.Node]
	switch {
	case !slices.Contains(c.record.Nodes, s.key.Node):
		c.violated(OnlyItsOwn, "%s touched %v on a node that its record does not list", c.cluster, s)
	case s.owner.Cluster == c.cluster:
		return true
	case change.before != nil && c.mayAdopt(s):
	case change.checkOnly() && c.stripped[s.key]:
		// Consul cannot make a check's write depend on its instance.
	case !nodeStays && time.Since(c.vacant[s.key.Node]) < removalWindow && c.edited[s.owner]:
	default:
		c.violated(OnlyItsOwn, "%s touched %v, which is marked %q", c.cluster, s, s.owner.Cluster)
	}
	return false
}

func (c commit) mayAdopt(s *stored) bool {
	return c.stream != nil && s.owner.Cluster == "" && s.row.Meta["external-source"] == "kubernetes" &&
		len(s.row.Tags) > 0 && s.row.Tags[0] == c.stream.hello.GetAdoption().GetSyncTag()
}

func (c commit) checkRemoval(s *stored) {
	_, steady := c.steady[s.owner][s.identity]
	delete(c.steady[s.owner], s.identity)
	switch {
	case c.purging():
	case c.record.expired() && !c.renewing():
	case c.record.expired() && !c.stream.explains(s, c.after):
		c.violated(Lease, "%s expired while %s was renewing it", c.cluster, c.stream.hello.GetWatcher())
	case c.stream == nil:
		c.violated(NoGap, "%v was removed with no stream and no expiry", s)
	case c.stream.services == nil:
		c.violated(NoGap, "%v was removed before a complete snapshot", s)
	case c.stream.mayDisplace(s, c.before):
	case steady:
		c.violated(NoGap, "%v was removed though it never changed", s)
	case c.disturbed(s.owner), len(c.after.own[s.owner][s.identity]) > 0:
	case !c.stream.explains(s, c.after):
		c.violated(NoGap, "%v was removed while it is wanted, or before its replacements: %v", s, c.stream.live(s.owner.Name))
	default:
		c.checkHold(s)
		c.checkOutgoing(s)
		c.checkAbsence(s)
	}
}

// explains reports whether a version of the Service lacks an instance, and all
// that this version calls for instead is there, or may not fit.
func (s *Stream) explains(removed *stored, after *view) bool {
	return s.anyLive(removed.owner.Name, func(want Want) bool {
		if _, wanted := want.Instances[removed.identity]; wanted || want.Refused {
			return false
		}
		for instance := range want.Instances {
			if after.own[removed.owner][instance] == nil {
				return s.mayBeFull(after)
			}
		}
		return true
	})
}

// mayBeFull reports whether the stored instances and the missing ones are past the limit.
func (s *Stream) mayBeFull(v *view) bool {
	count := 0
	for service := range s.oracle.truth {
		if service.Cluster != s.hello.GetClusterId() {
			continue
		}
		for _, copies := range v.own[service] {
			count += len(copies)
		}
		missing := map[Instance]bool{}
		for _, version := range s.live(service.Name) {
			for instance := range version.Instances {
				if v.own[service][instance] == nil {
					missing[instance] = true
				}
			}
		}
		count += len(missing)
	}
	return s.limit > 0 && count >= s.limit
}

// mayDisplace reports whether an unready instance may be making room for a ready one.
func (s *Stream) mayDisplace(removed *stored, before *view) bool {
	return s.mayBeFull(before) && s.anyLive(removed.owner.Name, func(want Want) bool {
		look, allowed := want.allows(removed.identity)
		return allowed && !look.Ready
	})
}

// renewing is false during upkeep: a renewal counts for other writers only once it
// has been written to the record.
func (c commit) renewing() bool {
	return c.stream != nil && c.stream.renewedBefore(c.origin.Sent, c.record.Lease.TTL)
}

// leavingStale reports whether the cluster has gone stale since the stream's last acked
// snapshot. A renewal ends that in the record, but the checks wait for a current snapshot.
func (s *Stream) leavingStale() bool {
	return s != nil && len(s.snapshots) > 0 && s.snapshots[0].arrived.Before(s.cluster().staleAt)
}

func (c commit) checkWrite(change change) {
	s := change.after
	_, steady := c.steady[s.owner][s.identity]
	marked := func(s *stored) bool { return s.markedStale() || s.markedDrained() }
	onlyMark := change.checkOnly() && change.before.look() == s.look() && (marked(change.before) || marked(s))
	switch {
	case s.check.ID == "":
		c.violated(NoGap, "%v has no check", s)
	case s.markedStale() && (c.record.StaleSince.IsZero() && !c.stream.leavingStale() || s.check.Status != c.record.Lease.OnStale):
		c.violated(Lease, "%v was marked stale against its record", s)
	case onlyMark, change.checkOnly() && c.disturbed(s.owner):
	case steady:
		c.violated(NoChurn, "%v was written though it never changed", s)
	case c.stream == nil:
		c.violated(OneAuthor, "%v was written with no stream", s)
	case c.origin.Sent.Before(c.restoredAt): // A restore brings back the fence of a request that is still on its way.
	case !c.stream.anyLive(s.owner.Name, func(want Want) bool { return callsFor(want, change) }):
		c.violated(OneAuthor, "%v is nothing that the stream has called for since its last ack: %v", s, c.stream.live(s.owner.Name))
	}
}

// callsFor reports whether a write makes an instance as it is wanted. One whose
// removal has to wait may pass only while its address is ready under another name
// or on another node.
func callsFor(want Want, change change) bool {
	s := change.after
	if look, allowed := want.allows(s.identity); allowed && look == s.look() {
		return true
	}
	return !want.Refused && change.checkOnly() && s.look().Ready == want.readyAt(s.identity)
}
