package migration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// suspects is a filter for the instances that consul-k8s may have registered on other nodes, so that the names
// without any need not be read. It passes the servers too, which show whether the list covers hidden nodes.
func (e *examination) suspects() string {
	return fmt.Sprintf(`(%q not in ServiceMeta and ServiceMeta[%q] == %q and not %s) or ServiceName == %q`,
		catalog.MetaCluster, catalog.MetaSource, catalog.Source, consul.FieldIsAny("Node", e.Node), consul.ServersService)
}

// otherSyncers warns of each other node on which consul-k8s seems to register the same names with the same
// tag. consul-k8s deletes unknown instances of those names on any node.
func (e *examination) otherSyncers(ctx context.Context, client *consul.Client) error {
	listed, hidden, err := client.ServiceTags(ctx, e.suspects())
	if err != nil {
		return err
	}
	var mu sync.Mutex
	places := map[string][]place{} // by node
	starting := e.adopts() || !e.hasInstances()
	unseen := unseenNames{listed: byFoldedName(listed), wary: starting && (hidden || !client.SeesAll(ctx))}
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(store.ReadsAtOnce)
	for name, tag := range e.tags {
		if !unseen.worthReading(name, tag) {
			continue
		}
		contain.Go(group, func() error {
			instances, filtered, err := client.InstancesOf(reading, name)
			mu.Lock()
			defer mu.Unlock()
			unseen.add(name, tag, instances, filtered)
			for _, instance := range instances {
				if catalog.SyncTagOf(instance.Tags, instance.Meta) == tag && !strings.EqualFold(instance.Node, e.Node) {
					places[instance.Node] = append(places[instance.Node], place{name, instance.Address})
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	warnings, err := unseen.warnings(ctx, client)
	e.Warnings = append(e.Warnings, warnings...)
	same, _ := e.onFirstNode()
	for _, node := range slices.Sorted(maps.Keys(places)) {
		example := slices.MinFunc(places[node], func(a, b place) int { return strings.Compare(a.name, b.name) }).name
		e.warn("Node %q has %d unmarked instances with this cluster's names and tag, such as %q with %q. If consul-k8s still syncs them, it will fight: "+
			"it deletes this cluster's instances of those names. Stop it, or use another --consul-k8s-tag. If they are this cluster's own, pass --consul-node-name=%s.",
			node, len(places[node]), example, e.tags[example], node)
		if len(same) == 0 && !e.hasInstances() {
			e.suggestAdoption("consul-node-name", node, places[node])
		}
	}
	return err
}
