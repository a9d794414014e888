package oracle

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// isPeers reports whether an instance is as consul-k8s registers them under a sync tag.
func (s *stored) isPeers(tag string) bool {
	return s.owner.Cluster == "" && s.row.Meta["external-source"] == "kubernetes" && len(s.row.Tags) > 0 && s.row.Tags[0] == tag
}

// adoption is a record's, or the one that a hello asks for.
type adoption struct {
	Node, Tag string
	// Index is where it began. Later instances are duplicates or leftovers.
	Index uint64
}

func (a adoption) covers(s *stored) bool { return s.isPeers(a.Tag) && s.key.Node == a.Node }

// adoptionOf returns a cluster's. A stream's counts from its first ack, even if the record lacks it.
func (o *Oracle) adoptionOf(cluster string, v *view) adoption {
	record := v.record(cluster)
	s := o.author(record)
	if s == nil || s.acked == 0 || s.hello.GetAdoption() == nil {
		return record.Adopted
	}
	asked := adoption{cmp.Or(s.hello.GetNodeName(), "k8s-sync-"+cluster), s.hello.GetAdoption().GetSyncTag(), math.MaxUint64}
	if asked.Node == record.Adopted.Node && asked.Tag == record.Adopted.Tag {
		return record.Adopted
	}
	return asked
}

// holdings returns a Service's own instances, and those that adoption has given it but not marked.
func (o *Oracle) holdings(service Service, want Want, v *view) map[Instance][]*stored {
	if !want.Guess && !want.Fallback { // Nothing else depends on the unmarked ones.
		return v.own[service]
	}
	have, a := map[Instance][]*stored{}, o.adoptionOf(service.Cluster, v)
	maps.Copy(have, v.own[service])
	for _, s := range v.unmarked {
		if a.covers(s) && s.row.ModifyIndex <= a.Index && service.couldOwn(s) && want.hasName(s.identity.Name) {
			as := o.takenFor(want, s.identity)
			have[as] = append(slices.Clip(have[as]), s)
		}
	}
	return have
}

// takenFor returns the blank instance for which one of consul-k8s passes, or else that one.
// Nothing in Consul tells its load balancer from its Ingress on the same port.
func (o *Oracle) takenFor(want Want, peers Instance) Instance {
	kind := o.config.KindOf(peers.Address)
	for blank := range want.Blank {
		if want.Fallback && kind != Pod && kind != Node && blank.Name == peers.Name && blank.Port == peers.Port {
			return blank
		}
	}
	return peers
}

// couldOwn reports whether an instance of consul-k8s is in a Service's namespace.
func (s Service) couldOwn(peers *stored) bool {
	return s.namespace() == peers.row.Meta["external-k8s-ns"]
}

// checkAdoption looks at a change to an instance of consul-k8s. Only a reap touches one
// whose name no Service has, and a removal leaves no gap.
func (c commit) checkAdoption(change change) {
	s := change.before
	if c.reaped[c.cluster] || c.restored || change.checkOnly() && c.stripped[s.key] {
		return
	}
	named, unwanted := false, false
	for _, service := range c.servicesOf(c.cluster) {
		if !service.couldOwn(s) {
			continue
		}
		hadName := false
		for _, v := range c.stream.live(service.Name) {
			if fold(v.name) == fold(s.identity.Name) || v.hasName(s.identity.Name) || hadName && v.deleted {
				named, hadName, unwanted = true, true, unwanted || !v.wants(s.identity)
			}
		}
		if change.after == nil && (c.after.own[service][s.identity] != nil || c.disturbed(service)) {
			return // a duplicate
		}
	}
	switch {
	case !named:
		c.violated(OnlyItsOwn, "%s touched %v, a leftover, with no reap", c.cluster, s)
	case change.after == nil && !unwanted:
		c.violated(NoGap, "%v was removed in place of being adopted", s)
	}
}

// duplicates lists the instances of consul-k8s that adoption should have removed, as exact copies of a Service's own.
func (v *view) duplicates(service Service, want Want) (problems []string) {
	record := v.record(service.Cluster)
	for _, s := range v.unmarked {
		if record.Adopted.covers(s) && service.couldOwn(s) && want.wants(s.identity) && !slices.ContainsFunc(v.own[service][s.identity], (*stored).perPort) {
			problems = append(problems, fmt.Sprintf("%v has the duplicate %v", service, s))
		}
	}
	return problems
}

func (s *stored) perPort() bool { return s.row.Meta["rollcall-port"] != "" }
