// Package guard says what a drain would take out of service, and what would go on serving. It is pure.
package guard

import (
	"iter"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Fleet is what the records say of all clusters.
type Fleet struct {
	owners map[string]owner
	// adopted holds the nodes, by folded name, and the sync tags whose unmarked instances clusters have taken on.
	adopted map[[2]string]bool
	// Lives, if set, reports whether a stale cluster's instances count as serving anyway.
	Lives func(record.Entry) bool
}

type owner struct {
	record.Entry
	kept keep.Recorded
}

// FleetOf takes the last entry of each cluster.
func FleetOf(entries []record.Entry) Fleet {
	f := Fleet{owners: map[string]owner{}, adopted: map[[2]string]bool{}}
	for _, entry := range entries {
		f.owners[entry.Cluster] = owner{entry, keep.RecordedIn(entry.Record)}
		f.adopted[[2]string{strings.ToLower(entry.Adopted.Node), entry.Adopted.Tag}] = true
	}
	return f
}

// Instance is what the guard needs to know of a passing instance.
type Instance struct {
	// Node is folded.
	Node, ID string

	cluster, service, name, syncTag string
}

// InstanceOf describes an instance that the caller knows to pass.
func InstanceOf(node string, s *consul.Service) Instance {
	return Instance{
		Node: catalog.Fold(node), ID: s.ID,
		cluster: s.Meta[catalog.MetaCluster], service: s.Meta[catalog.MetaService],
		name: s.Name, syncTag: catalog.SyncTagOf(s.Tags, s.Meta),
	}
}

// Passing returns the instances of a Consul name whose checks all pass.
func Passing(members []consul.Member) (passing []Instance) {
	for _, m := range members {
		if slices.ContainsFunc(m.Checks, func(check struct{ Status string }) bool { return check.Status != catalog.Ready.Status }) {
			continue
		}
		passing = append(passing, InstanceOf(m.Node.Name, &m.Service.Service))
	}
	return passing
}

// Serves reports whether any instance of a Consul name passes, and follows a live endpoint.
func (f Fleet) Serves(members []consul.Member) bool { return f.Following(Passing(members)) > 0 }

// Following counts the instances whose checks follow a live endpoint. The other passing instances are not
// reliable: they are about to be drained, belong to a stale cluster and may be long dead, or are kept.
func (f Fleet) Following(passing []Instance) (count int) {
	for _, i := range passing {
		owner, stored := f.owners[i.cluster], &catalog.Stored{Service: i.service, Name: i.name, ID: i.ID}
		live := owner.Err == nil && (!owner.Stale() || f.Lives != nil && f.Lives(owner.Entry))
		if live && !f.adopted[[2]string{i.Node, i.syncTag}] && !owner.Drains.Cover(i.service, i.name) && !owner.kept.MayKeep(stored) {
			count++
		}
	}
	return count
}

// WouldPass counts, by folded Consul name, the instances that pass, or would but for a drain or a stale lease.
func WouldPass(own *catalog.Inventory) map[string]int {
	counts := map[string]int{}
	for stored := range own.All() {
		if stored.Check.ID == "" || stored.Check.WasReady() {
			counts[catalog.Fold(stored.Name)]++
		}
	}
	return counts
}

// NamesTaken returns the folded Consul names that lose an instance when a cluster's drains go from before
// to after, and for each whether any such instance is in service. An instance with a warning is in
// service, since most consumers go on using it.
func NamesTaken(own iter.Seq[*catalog.Stored], before, after record.Drains) (inService map[string]bool) {
	inService = map[string]bool{}
	for stored := range own {
		if name := catalog.Fold(stored.Name); after.Cover(stored.Service, name) && !before.Cover(stored.Service, name) {
			inService[name] = inService[name] || stored.Check.Status != catalog.NotReady.Status
		}
	}
	return inService
}

// StillServing counts the instances that a drain covers, and whose check is not critical.
func StillServing(own *catalog.Inventory, drains record.Drains) (count int) {
	for stored := range own.All() {
		if stored.Check.Status != catalog.NotReady.Status && drains.Cover(stored.Service, stored.Name) {
			count++
		}
	}
	return count
}

// StillDrained counts the instances of a Service, or for "" of all, whose check shows
// a drain although none covers it any more.
func StillDrained(own *catalog.Inventory, drains record.Drains, only string) (count int) {
	for stored := range own.All() {
		if (only == "" || only == stored.Service) && stored.Check.IsDrained() && !stored.Check.IsSilenced() && !drains.Cover(stored.Service, stored.Name) {
			count++
		}
	}
	return count
}
