package cluster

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
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// hazards looks for signs that a first sync would not go as intended.
type hazards struct {
	*view
	want   map[string]*desired.Service
	node   string
	first  *consul.Contents // of node
	adopts bool
	// matched is what adoption would take, by Service.
	matched map[string][]*catalog.Stored
}

func (h hazards) warnings(ctx context.Context, held int) ([]string, error) {
	tags := h.syncTags()
	warnings := slices.Concat(h.unadopted(tags), h.renamed(tags), h.readdressed())
	if held > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"The snapshot would remove %d Services, so those removals would be held. Check the selection flags; if it is intended, run rollcall reap after the sync.", held))
	}
	rivals, err := h.rivals(ctx, tags)
	return append(warnings, rivals...), err
}

// syncTags maps each wanted Consul name to its sync tag.
func (h hazards) syncTags() map[string]string {
	tags := map[string]string{}
	for _, service := range h.want {
		if shared := service.Shared; shared != nil && len(shared.Tags) > 0 {
			tags[shared.Name] = shared.Tags[0]
		}
	}
	return tags
}

// unadopted warns if instances of consul-k8s on the node would be duplicated.
func (h hazards) unadopted(tags map[string]string) []string {
	same, others := 0, map[string]bool{}
	for _, instance := range h.first.Services {
		switch tag := catalog.SyncTagOf(instance.Tags, instance.Meta); {
		case tag == "" || tags[instance.Name] == "":
		case tag == tags[instance.Name]:
			same++
		default:
			others[tag] = true
		}
	}
	_, own := h.inv.Size()
	switch {
	case same > 0 && !h.adopts:
		return []string{fmt.Sprintf(
			"%d instances of consul-k8s on node %q have this cluster's names and tag, and would stay beside the new ones. Take them over with --adopt.", same, h.node)}
	case same == 0 && own == 0 && len(others) > 0 && h.adopts:
		return []string{fmt.Sprintf(
			"Nothing would be adopted: the instances of consul-k8s on node %q have the tags %q. If one is this cluster's, pass it as --consul-k8s-tag.",
			h.node, slices.Sorted(maps.Keys(others)))}
	}
	return nil
}

// renamed warns if the cluster has instances and none would keep its name.
func (h hazards) renamed(tags map[string]string) []string {
	wantedTags := map[string]bool{}
	for _, tag := range tags {
		wantedTags[tag] = true
	}
	existing := map[string]bool{}
	for service := range h.inv.Services() {
		for _, stored := range h.inv.Of(service) {
			existing[stored.Name] = true
		}
	}
	for _, instance := range h.first.Services {
		if wantedTags[catalog.SyncTagOf(instance.Tags, instance.Meta)] {
			existing[instance.Name] = true
		}
	}
	var lost, gained []string
	for name := range existing {
		if tags[name] == "" {
			lost = append(lost, name)
		}
	}
	for name := range tags {
		if !existing[name] {
			gained = append(gained, name)
		}
	}
	// Names set by annotation survive any flag, so "every" has to mean "most".
	if len(gained) == 0 || 2*len(lost) <= len(existing) {
		return nil
	}
	return []string{fmt.Sprintf(
		"These flags would rename services: %d of the %d names in Consul, such as %q, are not wanted, and %d new ones are, such as %q. "+
			"Check --consul-service-prefix and --add-k8s-namespace-suffix.", len(lost), len(existing), slices.Min(lost), len(gained), slices.Min(gained))}
}

// readdressed warns of Services for which adoption would remove every instance.
func (h hazards) readdressed() []string {
	var services []string
	for service, instances := range h.matched {
		if !slices.ContainsFunc(instances, func(stored *catalog.Stored) bool { return stored.Key != 0 }) {
			services = append(services, service)
		}
	}
	if len(services) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(
		"%d Services, such as %s, would lose every instance that consul-k8s registered, as none is at a wanted address and port. "+
			"Check --node-port-sync-type, --sync-lb-services-endpoints, --enable-ingress, --loadBalancer-ips and --ip-family.",
		len(services), slices.Min(services))}
}

// rivals warns of each other node on which consul-k8s seems to register the same
// names with the same tag. It deletes unknown instances of those on any node.
func (h hazards) rivals(ctx context.Context, tags map[string]string) ([]string, error) {
	catalogTags, err := h.env.Consul.ServiceTags(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	names := map[string][]string{} // by node
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nodesAtOnce)
	for name, tag := range tags {
		if !slices.Contains(catalogTags[name], tag) {
			continue
		}
		group.Go(func() error {
			instances, err := h.env.Consul.InstancesOf(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			for _, instance := range instances {
				if catalog.SyncTagOf(instance.Tags, instance.Meta) == tag && !strings.EqualFold(instance.Node, h.node) {
					names[instance.Node] = append(names[instance.Node], name)
				}
			}
			return err
		})
	}
	err = group.Wait()
	var warnings []string
	for _, node := range slices.Sorted(maps.Keys(names)) {
		example := slices.Min(names[node])
		warnings = append(warnings, fmt.Sprintf(
			"Node %q has %d unmarked instances with this cluster's names and tag, such as %q with %q. If consul-k8s still syncs them, it will fight: "+
				"it deletes this cluster's instances of those names. Stop it, or use another --consul-k8s-tag. If they are this cluster's own, pass --consul-node-name=%s.",
			node, len(names[node]), example, tags[example], node))
	}
	return warnings, err
}
