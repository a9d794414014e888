package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// MaxNodes keeps a cluster's record small. The last node takes all that is left.
const MaxNodes = 1000

// crowded is the size of a node at which each write there takes Consul some five times
// as long as on a node of the default capacity.
const crowded = 5 * rules.DefaultNodeCapacity

// Layout says on which nodes a cluster's instances go. Current Consul scans all
// of a node's checks for each instance written there, hence the capacity.
type Layout struct {
	First string
	// Capacity is 0 if the first node takes everything.
	Capacity int
	// Named is set if the user chose the node. Instances elsewhere then move.
	Named bool
}

func LayoutOf(cluster, node string, capacity int) Layout {
	if node != "" {
		return Layout{First: node, Capacity: capacity, Named: true}
	}
	if capacity == 0 {
		capacity = rules.DefaultNodeCapacity
	}
	return Layout{First: rules.DefaultNode(cluster), Capacity: capacity}
}

// Len returns how many nodes the layout has at most.
func (l Layout) Len() int {
	if l.Capacity == 0 {
		return 1
	}
	return MaxNodes
}

// Node returns the name of the nth node, counting from 1.
func (l Layout) Node(n int) string {
	if n == 1 {
		return l.First
	}
	return l.First + "--" + strconv.Itoa(n)
}

// Full reports whether the nth node takes no more once it has count instances.
func (l Layout) Full(n, count int) bool { return n < l.Len() && count >= l.Capacity }

// Has reports whether a node is one of the layout's.
func (l Layout) Has(node string) bool {
	suffix, ok := strings.CutPrefix(catalog.Fold(node), catalog.Fold(l.First))
	n, _ := strconv.Atoi(strings.TrimPrefix(suffix, "--"))
	return ok && (suffix == "" || n > 1 && n <= l.Len() && suffix == "--"+strconv.Itoa(n))
}

// Homes returns the nodes on which instances may stay, for Planner.Homes.
func (l Layout) Homes(nodes []*catalog.Node) map[string]*catalog.Node {
	homes := make(map[string]*catalog.Node, len(nodes))
	for _, node := range nodes {
		if !node.HasAgent && (!l.Named || l.Has(node.Name)) {
			homes[catalog.Fold(node.Name)] = node
		}
	}
	return homes
}

// Place puts each addition on the first node that has room. size counts the cluster's
// instances on a node. It returns the layout's nodes up to the last one that it used.
func (l Layout) Place(stored *catalog.Inventory, size func(*catalog.Node) int, lists ...[]Change) (nodes []string) {
	count := 0
	for _, changes := range lists {
		for _, change := range changes {
			if change.Kind != Add {
				continue
			}
			for len(nodes) == 0 || l.Full(len(nodes), count) {
				next := cmp.Or(stored.Node(l.Node(len(nodes)+1)), &catalog.Node{Name: l.Node(len(nodes) + 1)})
				nodes, count = append(nodes, next.Name), size(next)
			}
			change.New.Node = nodes[len(nodes)-1]
			count++
		}
	}
	return nodes
}

// Unopened returns the nodes to open before anything is planned. The first node must always be open. If
// all is set, so must each node that has own instances, and each node of the layout that the record lists.
// Opening a node that seems to be missing fails if ACLs have only hidden it.
func (l Layout) Unopened(stored *catalog.Inventory, rec record.Record, all bool) (names []string) {
	isOpen := func(node *catalog.Node) bool { return node != nil && node.Exists && rec.Lists(node.Name) }
	if !isOpen(stored.Node(l.First)) {
		return []string{l.First}
	}
	if !all {
		return nil
	}
	for _, node := range stored.Nodes() {
		needed := len(node.Own) > 0 || l.Has(node.Name) && rec.Lists(node.Name)
		if needed && !node.HasAgent && !isOpen(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// Unused returns the emptied nodes that are not in the layout. Empty spill
// nodes stay, or a cluster at the edge of one would make and remove it all day.
func (l Layout) Unused(stored *catalog.Inventory) (names []string) {
	for _, node := range stored.Nodes() {
		if len(node.Own)+len(node.Adoptable) == 0 && !l.Has(node.Name) {
			names = append(names, node.Name)
		}
	}
	return names
}

// Advice says what to do about a node without a capacity that has become crowded, or is "".
func (l Layout) Advice(stored *catalog.Inventory) string {
	node := stored.Node(l.First)
	if l.Capacity != 0 || node == nil || node.Size() <= crowded {
		return ""
	}
	cure := fmt.Sprintf("set --node-capacity=%d (in the chart, cluster.nodeCapacity), so that new instances go to %s and so on; "+
		"first let the tokens of the writer and of all consumers cover those nodes", rules.DefaultNodeCapacity, l.Node(2))
	if len(node.Own) <= rules.DefaultNodeCapacity {
		cure = "most are not this cluster's, so give it a node of its own with --consul-node-name"
	}
	return fmt.Sprintf("node %q has over %d instances, and Consul scans all their checks for each write there; %s", node.Name, crowded, cure)
}
