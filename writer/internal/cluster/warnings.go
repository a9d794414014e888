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
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// firstSync looks for signs that a first sync would not go as intended.
type firstSync struct {
	*plan.Input
	want   map[string]*desired.Service
	first  *consul.Contents // of the first node
	adopts bool
}

func (f firstSync) warnings(ctx context.Context, client *consul.Client, held int) ([]string, error) {
	tags, waiting := f.syncTags(), f.BesideRefusals()
	warnings := slices.Concat(f.unadopted(tags), f.renamed(tags, waiting), f.readdressed(), f.unready())
	if len(waiting) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"%d instances of consul-k8s, such as %q, would stay as they are, dead or alive, since a Service in their namespace is refused. Correct that first.",
			len(waiting), waiting[0].ID))
	}
	if held > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"The snapshot would remove or rename %d Services, so those removals would be held. Check the selection and naming flags; if it is intended, run rollcall reap after the sync.", held))
	}
	otherSyncers, err := f.otherSyncers(ctx, client, tags)
	return append(warnings, otherSyncers...), err
}

// syncTags maps each wanted Consul name to its sync tag.
func (f firstSync) syncTags() map[string]string {
	tags := map[string]string{}
	for _, service := range f.want {
		if shared := service.Shared; shared != nil && len(shared.Tags) > 0 {
			tags[shared.Name] = shared.Tags[0]
		}
	}
	return tags
}

// unadopted warns if instances of consul-k8s on the node would be duplicated.
func (f firstSync) unadopted(tags map[string]string) []string {
	same, others := 0, map[string]bool{}
	for _, instance := range f.first.Services {
		switch tag := catalog.SyncTagOf(instance.Tags, instance.Meta); {
		case tag == "" || tags[instance.Name] == "":
		case tag == tags[instance.Name]:
			same++
		default:
			others[tag] = true
		}
	}
	_, own := f.Stored.Size()
	switch {
	case same > 0 && !f.adopts:
		return []string{fmt.Sprintf(
			"%d instances of consul-k8s on node %q have this cluster's names and tag, and would stay beside the new ones. Take them over with --adopt.", same, f.Layout.First)}
	case same == 0 && own == 0 && len(others) > 0 && f.adopts:
		return []string{fmt.Sprintf(
			"Nothing would be adopted: the instances of consul-k8s on node %q have the tags %q. If one is this cluster's, pass it as --consul-k8s-tag.",
			f.Layout.First, slices.Sorted(maps.Keys(others)))}
	}
	return nil
}

// renamed warns if the cluster has instances and most would not keep their name.
// Those of refused Services, and those that wait beside them, keep it under any flags.
func (f firstSync) renamed(tags map[string]string, waiting []*catalog.Stored) []string {
	wantedTags := map[string]bool{}
	for _, tag := range tags {
		wantedTags[tag] = true
	}
	existing, spared := map[string]bool{}, map[string]bool{}
	for service := range f.Stored.Services() {
		for _, stored := range f.Stored.Of(service) {
			existing[stored.Name], spared[stored.Name] = true, spared[stored.Name] || f.Refuses(service)
		}
	}
	for _, stored := range waiting {
		spared[stored.Name] = true
	}
	for _, instance := range f.first.Services {
		if wantedTags[catalog.SyncTagOf(instance.Tags, instance.Meta)] {
			existing[instance.Name] = true
		}
	}
	maps.DeleteFunc(existing, func(name string, _ bool) bool { return spared[name] && tags[name] == "" })
	var lost, gained []string
	for name := range existing {
		if tags[name] == "" {
			lost = append(lost, name)
		}
	}
	for _, service := range f.want {
		if service.Shared != nil && len(service.Wanted) > 0 && !existing[service.Shared.Name] {
			gained = append(gained, service.Shared.Name)
		}
	}
	gained = slices.Compact(slices.Sorted(slices.Values(gained)))
	// Names set by annotation survive any flag, so it is enough that most are lost.
	if len(gained) == 0 || 2*len(lost) <= len(existing) {
		return nil
	}
	return []string{fmt.Sprintf(
		"These flags would rename services: %d of the %d names in Consul, such as %q, are not wanted, and %d new ones are, such as %q. "+
			"Check --consul-service-prefix and --add-k8s-namespace-suffix.", len(lost), len(existing), slices.Min(lost), len(gained), slices.Min(gained))}
}

// readdressed warns of Services for which adoption would remove every instance.
func (f firstSync) readdressed() []string {
	var services []string
	for service, instances := range f.Matched {
		isWanted := func(stored *catalog.Stored) bool { return stored.Key != 0 }
		if len(f.Stored.Of(service)) == 0 && !slices.ContainsFunc(instances, isWanted) {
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

// unready warns of the Services for which a handover would keep the old cluster's instances.
func (f firstSync) unready() []string {
	services := f.Unreplaced()
	if len(services) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(
		"%d Services, such as %s, have no ready endpoint to replace the old cluster's instances. Those would stay unchecked for up to %v, and then go.",
		len(services), strings.Join(services[:min(len(services), 5)], ", "), f.ReapHold)}
}

// otherSyncers warns of each other node on which consul-k8s seems to register the same
// names with the same tag. It deletes unknown instances of those on any node.
func (f firstSync) otherSyncers(ctx context.Context, client *consul.Client, tags map[string]string) ([]string, error) {
	catalogTags, err := client.ServiceTags(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	names := map[string][]string{} // by node
	var unseen unseenNames
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(store.ReadsAtOnce)
	for name, tag := range tags {
		if !slices.Contains(catalogTags[name], tag) || !consul.Listable(name) {
			continue
		}
		contain.Go(group, func() error {
			instances, filtered, err := client.InstancesOf(reading, name)
			mu.Lock()
			defer mu.Unlock()
			unseen.add(name, tag, instances, filtered)
			for _, instance := range instances {
				if catalog.SyncTagOf(instance.Tags, instance.Meta) == tag && !strings.EqualFold(instance.Node, f.Layout.First) {
					names[instance.Node] = append(names[instance.Node], name)
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	_, own := f.Stored.Size()
	_, unseen.serversListed = catalogTags[consul.ServersService]
	warnings, err := unseen.warnings(ctx, client, f.adopts || own == 0)
	for _, node := range slices.Sorted(maps.Keys(names)) {
		example := slices.Min(names[node])
		warnings = append(warnings, fmt.Sprintf(
			"Node %q has %d unmarked instances with this cluster's names and tag, such as %q with %q. If consul-k8s still syncs them, it will fight: "+
				"it deletes this cluster's instances of those names. Stop it, or use another --consul-k8s-tag. If they are this cluster's own, pass --consul-node-name=%s.",
			node, len(names[node]), example, tags[example], node))
	}
	return warnings, err
}
