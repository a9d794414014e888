package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// instancesPerRead is about how many instances of a node can be read in the time that one name takes.
const instancesPerRead = 20

// servedByNode tells of many folded names whether they are served, by reading nodes in place of names. The
// result lacks the names that must still be read one by one. drained is the record that the drain would store.
//
// The list of checks alone proves nothing: it has no marks, lacks instances without a check, and keeps the
// old name of an instance that was renamed.
func servedByNode(ctx context.Context, client *consul.Client, clusters guard.Fleet, drained record.Entry, names []string) (map[string]bool, error) {
	nodes, hidden, err := client.NodeNames(ctx)
	if err != nil || len(nodes) >= len(names) {
		return nil, err
	}
	s := &nodeSearch{consul: client, clusters: clusters, served: make(map[string]bool, len(names)), partial: hidden, budget: instancesPerRead * len(names)}
	for _, name := range names {
		if consul.Listable(name) {
			s.served[name] = false
		}
	}
	s.wanted = len(s.served)
	if err := s.readHealth(ctx); err != nil {
		return nil, err
	}
	if err := s.readNodes(ctx, readsOf(nodes, drained)); err != nil {
		return nil, err
	}
	whole := !s.partial
	if whole && s.wanted > 0 {
		whole, err = client.MayRead(ctx, "")
	}
	for name, served := range s.served {
		if !served && (!whole || s.changed[name]) {
			delete(s.served, name)
		}
	}
	return s.served, err
}

// nodeRead is a node, and a filter in Consul's language for its instances.
type nodeRead struct{ node, filter string }

// readsOf puts the drained cluster's nodes last, and leaves out its instances if the drain takes them all.
// Other nodes get no filter, since Consul takes longer to compile one than to list a small node.
func readsOf(nodes []string, drained record.Entry) []nodeRead {
	var filter string
	if drain, whole := drained.Drains.Of(""); whole && len(drain.Spared) == 0 {
		filter = fmt.Sprintf(`%[1]q not in Meta or Meta[%[1]q] != %[2]q`, catalog.MetaCluster, drained.Cluster)
	}
	var others, own []nodeRead
	for _, node := range nodes {
		if slices.ContainsFunc(drained.Nodes, func(its string) bool { return strings.EqualFold(its, node) }) {
			own = append(own, nodeRead{node, filter})
		} else {
			others = append(others, nodeRead{node: node})
		}
	}
	return append(others, own...)
}

// nodeSearch looks through nodes for instances that serve some names. All its names and IDs are folded.
type nodeSearch struct {
	consul   *consul.Client
	clusters guard.Fleet
	// failing holds the node and instance ID of each check that does not pass. A node's own check has no ID.
	failing map[[2]string]bool
	// index is the catalog's from before failing was read. A later instance may have a check that failing lacks.
	index uint64

	mu sync.Mutex
	// served has an entry for each name that is looked for, and wanted counts those that are false.
	served map[string]bool
	wanted int
	// changed holds the names that have an instance which is later than index.
	changed map[string]bool
	// budget is how many more instances may be read before reading every name would have been quicker.
	budget int
	// partial is set if any instance may have been missed.
	partial bool
}

func (s *nodeSearch) readHealth(ctx context.Context) error {
	stamp, err := s.consul.Probe(ctx)
	if err != nil {
		return err
	}
	s.index, s.failing, s.changed = stamp.Index(), map[[2]string]bool{}, map[string]bool{}
	return s.consul.WalkChecksNotPassing(ctx, func(check *consul.CheckKey) {
		s.failing[[2]string{catalog.Fold(check.Node), catalog.Fold(check.ServiceID)}] = true
	})
}

func (s *nodeSearch) readNodes(ctx context.Context, reads []nodeRead) error {
	var group errgroup.Group
	group.SetLimit(guardReads)
	for i, read := range reads {
		contain.Go(&group, func() error {
			if ctx.Err() == nil && s.goesOn(len(reads)-i) {
				s.readNode(ctx, read)
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// goesOn reports whether the nodes that are left are a quicker read than the names.
func (s *nodeSearch) goesOn(nodesLeft int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	quicker := nodesLeft <= s.wanted && s.budget > 0
	s.partial = s.partial || !quicker
	return quicker
}

// readNode does not fail, since the names can be read even if a node cannot.
func (s *nodeSearch) readNode(ctx context.Context, read nodeRead) {
	var (
		serving, changed []string
		count            int
		folded           = catalog.Fold(read.node)
	)
	head, err := s.consul.WalkInstances(ctx, read.node, read.filter, func(instance *consul.Service) {
		count++
		switch name := catalog.Fold(instance.Name); {
		case instance.ModifyIndex > s.index:
			changed = append(changed, name)
		case s.failing[[2]string{folded, ""}], s.failing[[2]string{folded, catalog.Fold(instance.ID)}]:
		case s.clusters.Following([]guard.Instance{guard.InstanceOf(folded, instance)}) > 0:
			serving = append(serving, name)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget -= count
	if err != nil || head.Node == nil {
		s.partial = true
		return
	}
	s.partial = s.partial || head.Filtered
	for _, name := range changed {
		s.changed[name] = true
	}
	for _, name := range serving {
		if served, wanted := s.served[name]; wanted && !served {
			s.served[name] = true
			s.wanted--
		}
	}
}
