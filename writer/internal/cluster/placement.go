package cluster

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// openNodes makes sure of the first node. At a snapshot it also opens any with
// instances that the record does not account for, and any listed spill node that
// seems to be missing: that fails if ACLs have only hidden it, with all that is on it.
func (l *Loop) openNodes(ctx context.Context) error {
	if first := l.inv.Node(l.layout.First); first != nil && first.HasAgent {
		return final{AgentNodeError(first.Name)}
	}
	if !l.isOpen(l.layout.First) {
		if err := l.open(ctx, l.layout.First, l.drifted); err != nil {
			return err
		}
	}
	if !l.snapshotIsNew {
		return nil
	}
	for _, node := range l.inv.Nodes() {
		needed := len(node.Own) > 0 || !node.Exists && l.layout.Has(node.Name) && l.fence.Record().Lists(node.Name)
		if needed && !node.HasAgent && !l.isOpen(node.Name) {
			if err := l.open(ctx, node.Name, l.drifted); err != nil {
				return err
			}
		}
	}
	return nil
}

// place puts each addition on the first node that has room, opening nodes as
// needed. If one cannot be used, the additions for it fail and the rest go on.
func (l *Loop) place(ctx context.Context, changes []plan.Change) (placed []plan.Change, failures []plan.Failure, err error) {
	var (
		n, count int
		node     string
		unusable error
	)
	placed = changes[:0]
	for _, change := range changes {
		for change.Kind == plan.Add && unusable == nil && (n == 0 || l.layout.Full(n, count)) {
			n++
			node, count = l.layout.Node(n), 0
			if !l.isOpen(node) {
				unusable = l.open(ctx, node, l.drifted)
			}
			switch known := l.inv.Node(node); {
			case unusable != nil && !lasting(unusable):
				return nil, nil, unusable
			case unusable == nil && known.HasAgent:
				unusable = AgentNodeError(node)
			case unusable == nil:
				node, count = known.Name, len(known.Own)
			}
		}
		if change.Kind == plan.Add {
			if unusable != nil {
				failures = append(failures, plan.Failure{Change: change, Err: unusable})
				continue
			}
			change.New.Node = node
			count++
		}
		placed = append(placed, change)
	}
	return placed, failures, nil
}

// lasting reports whether an error stays until an operator acts.
func lasting(err error) bool {
	return errors.Is(err, consul.ErrDenied) || errors.Is(err, ErrAgentNode) || errors.Is(err, record.ErrUnreadable)
}

// closeOldNodes gives up emptied nodes that are not in the layout. Empty spill
// nodes stay, or a cluster at the edge of one would make and remove it all day.
func (l *Loop) closeOldNodes(ctx context.Context) error {
	for _, node := range l.inv.Nodes() {
		hasLeftovers := len(node.Adoptable) > 0 && len(l.adoptable()) > 0
		if len(node.Own) == 0 && !l.layout.Has(node.Name) && !hasLeftovers {
			if err := l.close(ctx, node.Name); l.unsure {
				return err
			} else if err != nil {
				l.log.Warn("cannot give up a node that is no longer used", "node", node.Name, "error", err)
			}
		}
	}
	return nil
}
