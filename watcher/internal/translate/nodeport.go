package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// host sums up the endpoints on one node.
type host struct {
	ready bool
	zone  string
}

func (t *translation) nodeEndpoints(ports []portChoice) (endpoints []*rollcallv1.Endpoint) {
	t.note("one instance per node that hosts an endpoint, at the node port, passing while an endpoint there is ready")
	hosts := t.hosts()
	var unknown, withoutAddress []string
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		node, h := t.Nodes[name], hosts[name]
		if node == nil {
			unknown = append(unknown, name)
			continue
		}
		address, fallback := t.nodeAddress(node)
		if address == unknownAddress {
			withoutAddress = append(withoutAddress, name)
		}
		for _, port := range ports {
			endpoints = append(endpoints, &rollcallv1.Endpoint{
				Kind: rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT, NodeName: name, Zone: h.zone,
				Address: address, AddressUnknown: address == unknownAddress, Fallback: fallback,
				Port: port.nodePort(), PortName: port.suffix, Ready: h.ready,
			})
		}
	}
	if len(unknown) > 0 {
		t.Incomplete = true
		t.omit("nodes left out because there is no such Node: %d, first %s", len(unknown), unknown[0])
	}
	if len(withoutAddress) > 0 {
		t.omit("nodes left out because they have no address that fits --node-port-sync-type=%s, --ip-family=%s and the Service's IP families: %d, first %s",
			t.NodePortSync, t.IPFamily, len(withoutAddress), withoutAddress[0])
	}
	if len(withoutAddress) > 0 && !slices.ContainsFunc(endpoints, hasAddress) {
		t.warn("no instances: none of the Service's nodes has an address that fits --node-port-sync-type=%s, --ip-family=%s and the Service's IP families",
			t.NodePortSync, t.IPFamily)
	}
	return endpoints
}

func (t *translation) hosts() map[string]host {
	hosts := map[string]host{}
	withoutNode := 0
	for _, slice := range t.Slices {
		for _, e := range slice.Endpoints {
			name := ptr.Deref(e.NodeName, "")
			if name == "" {
				withoutNode++
				continue
			}
			h := hosts[name]
			hosts[name] = host{ready: h.ready || isReady(e), zone: max(h.zone, metaValue(ptr.Deref(e.Zone, "")))}
		}
	}
	if withoutNode > 0 {
		t.omit("endpoints left out because they name no node: %d", withoutNode)
	}
	return hosts
}

// nodeAddress returns a node's first address of the chosen type, or unknownAddress.
// fallback says that the type is the second choice.
func (t *translation) nodeAddress(node *corev1.Node) (address string, fallback bool) {
	external, internal := t.firstAddress(node, corev1.NodeExternalIP), t.firstAddress(node, corev1.NodeInternalIP)
	switch {
	case t.NodePortSync == internalOnly:
		return internal, false
	case t.NodePortSync == externalFirst && external == unknownAddress:
		return internal, internal != unknownAddress
	default:
		return external, false
	}
}

func (t *translation) firstAddress(node *corev1.Node, kind corev1.NodeAddressType) string {
	addresses := slices.DeleteFunc(slices.Clone(node.Status.Addresses), func(a corev1.NodeAddress) bool { return a.Type != kind || !t.servedAt(a.Address) })
	addresses = keepFamily(t, addresses, func(a corev1.NodeAddress) string { return a.Address })
	if len(addresses) == 0 {
		return unknownAddress
	}
	return addresses[0].Address
}
