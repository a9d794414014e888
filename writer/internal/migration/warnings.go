// Package migration looks for signs that a first sync, or a move from consul-k8s, would not go as intended.
package migration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/adopt"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// FirstSync is what a snapshot would do.
type FirstSync struct {
	Hello *rollcallv1.Hello
	// Node is the cluster's first.
	Node     string
	ReapHold time.Duration
	Want     desired.Cluster
	// Before is what the cluster has now, and Kept what it would keep after the changes.
	Before      *catalog.Inventory
	Changes     []plan.Change
	Kept        keep.Rows
	PortChanges map[string]adopt.PortChange
}

// Examine reads what else it needs of Consul.
func (f FirstSync) Examine(ctx context.Context, client *consul.Client) (_ Findings, err error) {
	e := &examination{FirstSync: f, Findings: Findings{Flags: map[string]string{}}, tags: map[string]string{}, wanted: map[place]bool{}}
	// Only unmarked instances matter, and Before shows whether the node has any.
	e.first = &consul.Contents{}
	if node := f.Before.Node(f.Node); node == nil || node.Size() > len(node.Own) {
		if e.first, err = client.ReadNode(ctx, f.Node, ""); err != nil {
			return Findings{}, err
		}
	}
	for _, service := range f.Want {
		if shared := service.Shared; shared != nil && len(shared.Tags) > 0 {
			e.tags[shared.Name] = shared.Tags[0]
		}
		for _, wanted := range service.Wanted {
			e.wanted[place{wanted.Name(), wanted.Endpoint.GetAddress()}] = true
		}
	}
	e.unadopted()
	e.renamed()
	e.changedPorts()
	e.readdressed()
	e.kept()
	err = e.otherSyncers(ctx, client)
	return e.Findings, err
}

// some is the subject of a warning: the one Service, or how many there are and the first few.
func some(services []string, few int) string {
	if len(services) == 1 {
		return "The Service " + services[0]
	}
	first := slices.Sorted(slices.Values(services))[:min(len(services), few)]
	return fmt.Sprintf("%d Services, such as %s,", len(services), strings.Join(first, ", "))
}

// onFirstNode returns where consul-k8s has registered wanted names on the cluster's node:
// with the cluster's tag, and by other tags.
func (e *examination) onFirstNode() (same []place, others map[string][]place) {
	others = map[string][]place{}
	for _, instance := range e.first.Services {
		switch tag := catalog.SyncTagOf(instance.Tags, instance.Meta); {
		case tag == "" || e.tags[instance.Name] == "":
		case tag == e.tags[instance.Name]:
			same = append(same, place{instance.Name, instance.Address})
		default:
			others[tag] = append(others[tag], place{instance.Name, instance.Address})
		}
	}
	return same, others
}

// unadopted warns if instances of consul-k8s on the node would be duplicated.
func (e *examination) unadopted() {
	switch same, others := e.onFirstNode(); {
	case len(same) > 0 && !e.adopts():
		e.warn("%d instances of consul-k8s on node %q have this cluster's names and tag, and would stay beside the new ones. Take them over with --adopt.", len(same), e.Node)
		e.suggestAdoption("adopt", "true", same)
	case len(same) == 0 && !e.hasInstances() && len(others) > 0 && e.adopts():
		tags := slices.Sorted(maps.Keys(others))
		e.warn("Nothing would be adopted: the instances of consul-k8s on node %q have the tags %q. If one is this cluster's, pass it as --consul-k8s-tag.", e.Node, tags)
		for _, tag := range tags {
			e.suggestAdoption("consul-k8s-tag", tag, others[tag])
		}
	}
}

// changedPorts warns of the Services that adoption would refuse. Their rejections name each.
func (e *examination) changedPorts() {
	var moved, erased []string
	for _, service := range slices.Sorted(maps.Keys(e.PortChanges)) {
		change := e.PortChanges[service]
		if change.From != change.To {
			moved = append(moved, service)
		}
		if change.ErasesNames {
			erased = append(erased, service)
		}
		if namespace, name, _ := strings.Cut(service, "/"); change.Annotatable { // Both are DNS labels, and need no quotes.
			e.Commands = append(e.Commands, fmt.Sprintf("kubectl -n %s annotate --overwrite service %s %s=%d", namespace, name, adopt.PortAnnotation, change.From))
		}
	}
	if len(moved) > 0 {
		e.warn("%s would be refused, since adoption would change the port that consul-k8s registered. "+
			"Keep the port, as each rejection says, or pass --accept-port-changes.", some(moved, 1))
	}
	if len(erased) > 0 {
		e.warn("%s would be refused, since adoption would erase named ports, and so break SRV look-ups by port name for every cluster. "+
			"Once no consumer needs those, pass --accept-port-changes.", some(erased, 1))
	}
}

// readdressed warns of Services that would keep none of the addresses of consul-k8s.
func (e *examination) readdressed() {
	loses, keeps := map[string]bool{}, map[string]bool{}
	for _, change := range e.Changes {
		if old := change.Old; old != nil && old.Unmarked {
			loses[old.Service] = loses[old.Service] || change.Kind == plan.Remove
			keeps[old.Service] = keeps[old.Service] || e.wanted[place{old.Name, old.Address}]
		}
	}
	var services []string
	for service := range loses {
		if loses[service] && !keeps[service] && len(e.Before.Of(service)) == 0 {
			services = append(services, service)
		}
	}
	if len(services) > 0 {
		e.warn("%s would lose every instance that consul-k8s registered, as none is at a wanted address. "+
			"Check --node-port-sync-type, --sync-lb-services-endpoints, --enable-ingress, --loadBalancer-ips and --ip-family.",
			some(services, 1))
	}
}

// kept warns of the instances that would wait for something.
func (e *examination) kept() {
	if services := e.Kept.Group(keep.Unreplaced).Services; len(services) > 0 {
		e.warn("%s would have no ready endpoint to replace the instances in Consul. Those would stay for up to %v, and then go.",
			some(services, 5), e.ReapHold)
	}
	waiting := slices.DeleteFunc(e.Kept.Sorted(), func(entry keep.Entry) bool { return entry.Reason != keep.Refused || !entry.Instance.Ownerless() })
	if len(waiting) > 0 {
		e.warn("%d instances of consul-k8s, such as %q, would stay as they are, dead or alive, since a Service in their namespace is refused. Correct that first.",
			len(waiting), waiting[0].Instance.ID)
	}
	if held := len(e.Kept.Group(keep.Held).Services); held > 0 {
		e.warn("The snapshot would remove or rename %d Services, so those removals would be held. Check the selection and naming flags; "+
			"if it is intended, run `rollcall reap %s` after the sync.", held, e.Hello.GetClusterId())
	}
}
