package catalog

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/consul"
)

// Inventory is what one cluster has in Consul: the last read of each node, plus
// what has been committed since. It is not safe for concurrent use.
type Inventory struct {
	nodes     map[string]*Node // by folded name
	byService map[string][]*Stored
	places    map[*Stored]int // in byService
	tally     Tally
}

type Node struct {
	Name string
	Reading
	read *Read // the read in flight, if any
}

// Read is a read of a node that is in flight.
type Read struct {
	Name string // of the node
	// Known is the version that the inventory has. If Consul still has it, the node need not be read.
	Known consul.Version
	node  *Node
	// written holds the folded IDs written since the read began. What the read
	// says of these may be out of date.
	written map[string]struct{}
	// wroteInstance is set if any of those writes was to more than a check.
	wroteInstance bool
}

func NewInventory() *Inventory {
	return &Inventory{nodes: map[string]*Node{}, byService: map[string][]*Stored{}, places: map[*Stored]int{}}
}

// Clone returns a copy that shares nothing mutable, and has no read in flight.
func (inv *Inventory) Clone() *Inventory {
	clone := NewInventory()
	for _, node := range inv.Nodes() {
		reading := node.Reading
		reading.Own, reading.Adoptable = maps.Clone(node.Own), maps.Clone(node.Adoptable)
		clone.nodes[Fold(node.Name)] = &Node{Name: node.Name, Reading: reading}
	}
	for service, own := range inv.byService {
		clone.byService[service] = slices.Clone(own)
	}
	clone.places, clone.tally = maps.Clone(inv.places), inv.tally
	return clone
}

// Node returns a node, or nil if it has not been read.
func (inv *Inventory) Node(name string) *Node {
	if node := inv.nodes[Fold(name)]; node != nil && node.Own != nil {
		return node
	}
	return nil
}

// Nodes returns the nodes that have been read, ordered by name.
func (inv *Inventory) Nodes() []*Node {
	var nodes []*Node
	for _, name := range slices.Sorted(maps.Keys(inv.nodes)) {
		if node := inv.Node(name); node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Services yields the Services that have instances.
func (inv *Inventory) Services() iter.Seq[string] { return maps.Keys(inv.byService) }

// All yields the own instances, in no order.
func (inv *Inventory) All() iter.Seq[*Stored] {
	return func(yield func(*Stored) bool) {
		for _, own := range inv.byService {
			for _, stored := range own {
				if !yield(stored) {
					return
				}
			}
		}
	}
}

// Of returns a Service's instances, in no order.
func (inv *Inventory) Of(service string) []*Stored { return slices.Clone(inv.byService[service]) }

func (inv *Inventory) Size() (services, instances int) { return len(inv.byService), len(inv.places) }

func (inv *Inventory) Tally() Tally { return inv.tally }

// Put notes a committed instance.
func (inv *Inventory) Put(stored *Stored) {
	node, id := inv.nodes[Fold(stored.Node)], Fold(stored.ID)
	old := node.Own[id]
	inv.written(node, id, old == nil || old.ModifyIndex != stored.ModifyIndex)
	if stored.Unmarked {
		node.Adoptable[id] = stored
		return
	}
	node.Own[id] = stored
	inv.index(stored)
}

// Delete notes a committed removal.
func (inv *Inventory) Delete(stored *Stored) {
	inv.written(inv.nodes[Fold(stored.Node)], Fold(stored.ID), true)
}

// written forgets the instance with an ID. It also forgets the node's version from before the write,
// because a restore of Consul could bring that version back.
func (inv *Inventory) written(node *Node, id string, wroteInstance bool) {
	inv.unindex(node.Own[id])
	delete(node.Own, id)
	delete(node.Adoptable, id)
	node.Version = outdated(node.Version, wroteInstance)
	if read := node.read; read != nil {
		read.written[id], read.wroteInstance = struct{}{}, read.wroteInstance || wroteInstance
	}
}

// outdated returns what is still valid of a version after a write. Writing only a check moves no index.
func outdated(version consul.Version, wroteInstance bool) consul.Version {
	if wroteInstance {
		return consul.Version{}
	}
	return consul.Version{Index: version.Index}
}

// Forget drops a node with all that is known of it.
func (inv *Inventory) Forget(name string) {
	if node := inv.nodes[Fold(name)]; node != nil {
		for _, stored := range node.Own {
			inv.unindex(stored)
		}
		node.read = nil
		delete(inv.nodes, Fold(name))
	}
}

// BeginRead must be called before a node is read. It supersedes any earlier read.
func (inv *Inventory) BeginRead(name string) *Read {
	node := inv.nodes[Fold(name)]
	if node == nil {
		node = &Node{Name: name}
		inv.nodes[Fold(name)] = node
	}
	node.read = &Read{Name: node.Name, Known: node.Version, node: node, written: map[string]struct{}{}}
	return node.read
}

// Drop ends a read that is not to be merged.
func (r *Read) Drop() {
	if r.node.read == r {
		r.node.read = nil
	}
}

// Difference is an instance that a read found otherwise than it was known.
// Before or After is nil if it appeared or vanished.
type Difference struct{ Before, After *Stored }

// Subject returns the instance as it was known, or else as it was found.
func (d Difference) Subject() *Stored { return cmp.Or(d.Before, d.After) }

// Disowned returns the instances that have lost the cluster's mark but are still in Consul, as sorted NODE/ID.
// It leaves out those that consul-k8s has registered again, which adoption takes back.
func (inv *Inventory) Disowned(differences []Difference) (names []string) {
	for _, d := range differences {
		if d.After != nil || d.Before.Unmarked {
			continue
		}
		if node, id := inv.Node(d.Before.Node), Fold(d.Before.ID); node != nil && node.Own[id] == nil && node.Adoptable[id] == nil && node.Has(id) {
			names = append(names, d.Before.Node+"/"+d.Before.ID)
		}
	}
	slices.Sort(names)
	return names
}

// Merge takes in the outcome of a read, unless that has been superseded. It
// never overrides what was written after the read began.
func (inv *Inventory) Merge(read *Read, reading Reading) []Difference {
	node := read.node
	if node.read != read {
		return nil
	}
	for id := range read.written {
		// The read's result for this ID is dropped. If it differs, the read's index must not count as known.
		differs := modifyIndexOf(reading.Own[id]) != modifyIndexOf(node.Own[id])
		reading.Version = outdated(reading.Version, read.wroteInstance || differs)
		delete(reading.Own, id)
		delete(reading.Adoptable, id)
		if stored := node.Own[id]; stored != nil {
			reading.Own[id] = stored
		} else if stored := node.Adoptable[id]; stored != nil {
			reading.Adoptable[id] = stored
		}
	}
	var differences []Difference
	for id, before := range node.Own {
		if after := reading.Own[id]; after != nil && *after == *before {
			reading.Own[id] = before
		} else {
			inv.unindex(before)
			differences = append(differences, Difference{before, after})
		}
	}
	for id, after := range reading.Own {
		before := node.Own[id]
		if before != after {
			inv.index(after)
		}
		if before == nil {
			differences = append(differences, Difference{After: after})
		}
	}
	differences = append(differences, differencesOf(node.Adoptable, reading.Adoptable)...)
	node.Reading, node.read = reading, nil
	return differences
}

// differencesOf compares two reads of the instances of consul-k8s.
func differencesOf(before, after map[string]*Stored) (differences []Difference) {
	for id, old := range before {
		if now := after[id]; now == nil || now.ModifyIndex != old.ModifyIndex || now.Check != old.Check {
			differences = append(differences, Difference{old, now})
		}
	}
	for id, now := range after {
		if before[id] == nil {
			differences = append(differences, Difference{After: now})
		}
	}
	return differences
}

// modifyIndexOf gives 0 for no instance.
func modifyIndexOf(stored *Stored) uint64 {
	if stored == nil {
		return 0
	}
	return stored.ModifyIndex
}

func (inv *Inventory) index(stored *Stored) {
	inv.places[stored] = len(inv.byService[stored.Service])
	inv.byService[stored.Service] = append(inv.byService[stored.Service], stored)
	inv.tally.add(stored.Check.Health, 1)
}

func (inv *Inventory) unindex(stored *Stored) {
	if stored == nil {
		return
	}
	own := inv.byService[stored.Service]
	place, last := inv.places[stored], len(own)-1
	own[place], inv.places[own[last]] = own[last], place
	delete(inv.places, stored)
	inv.byService[stored.Service] = slices.Delete(own, last, last+1)
	if last == 0 {
		delete(inv.byService, stored.Service)
	}
	inv.tally.add(stored.Check.Health, -1)
}
