package catalog

import (
	"iter"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/consul"
)

// Inventory is what one cluster has in Consul: the last read of each node, plus
// what has been committed since. It is not safe for concurrent use.
type Inventory struct {
	nodes     map[string]*Node // by folded name
	byService map[string]map[*Stored]struct{}
	size      int
}

type Node struct {
	Name string
	Reading
	read *Read // the read in flight, if any
}

// Read is a read of a node that is in flight.
type Read struct {
	Name string // of the node
	// Known is the sum of contents that would hold no news, and so need not be merged.
	Known consul.Sum
	node  *Node
	// written holds the folded IDs written since the read began. What the read
	// says of these may be out of date.
	written map[string]struct{}
}

func NewInventory() *Inventory {
	return &Inventory{nodes: map[string]*Node{}, byService: map[string]map[*Stored]struct{}{}}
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

// Of returns a Service's instances, in no order.
func (inv *Inventory) Of(service string) []*Stored {
	own := inv.byService[service]
	return slices.AppendSeq(make([]*Stored, 0, len(own)), maps.Keys(own))
}

func (inv *Inventory) Size() (services, instances int) { return len(inv.byService), inv.size }

// Has reports whether any instance on the node, own or not, has a folded ID.
func (n *Node) Has(id string) bool {
	_, other := n.Others[id]
	return other || n.Own[id] != nil
}

// Put notes a committed instance.
func (inv *Inventory) Put(stored *Stored) {
	node, id := inv.written(stored)
	if stored.Unmarked {
		node.Adoptable[id], node.Others[id] = stored, struct{}{}
		return
	}
	node.Own[id] = stored
	inv.index(stored)
}

// Delete notes a committed removal.
func (inv *Inventory) Delete(stored *Stored) { inv.written(stored) }

// written forgets whatever had the instance's place.
func (inv *Inventory) written(stored *Stored) (*Node, string) {
	node, id := inv.nodes[Fold(stored.Node)], Fold(stored.ID)
	inv.unindex(node.Own[id])
	delete(node.Own, id)
	delete(node.Adoptable, id)
	delete(node.Others, id)
	node.Sum = consul.Sum{}
	if node.read != nil {
		node.read.written[id] = struct{}{}
	}
	return node, id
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
	node.read = &Read{Name: node.Name, Known: node.Sum, node: node, written: map[string]struct{}{}}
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

// Merge takes in the outcome of a read, unless that has been superseded. It
// never overrides what was written after the read began.
func (inv *Inventory) Merge(read *Read, reading Reading) []Difference {
	node := read.node
	if node.read != read {
		return nil
	}
	for id := range read.written {
		reading.Sum = consul.Sum{}
		delete(reading.Own, id)
		delete(reading.Adoptable, id)
		delete(reading.Others, id)
		if stored := node.Own[id]; stored != nil {
			reading.Own[id] = stored
		} else if stored := node.Adoptable[id]; stored != nil {
			reading.Adoptable[id], reading.Others[id] = stored, struct{}{}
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
	node.Reading, node.read = reading, nil
	return differences
}

func (inv *Inventory) index(stored *Stored) {
	if inv.byService[stored.Service] == nil {
		inv.byService[stored.Service] = map[*Stored]struct{}{}
	}
	inv.byService[stored.Service][stored] = struct{}{}
	inv.size++
}

func (inv *Inventory) unindex(stored *Stored) {
	if stored == nil {
		return
	}
	delete(inv.byService[stored.Service], stored)
	if len(inv.byService[stored.Service]) == 0 {
		delete(inv.byService, stored.Service)
	}
	inv.size--
}
