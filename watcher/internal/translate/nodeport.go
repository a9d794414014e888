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
		address := t.nodeAddress(t.Nodes[name])
		switch {
		case t.Nodes[name] == nil:
			unknown = append(unknown, name)
		case address == "":
			withoutAddress = append(withoutAddress, name)
		default:
			endpoints = appendHost(endpoints, name, address, hosts[name], ports)
		}
	}
	if len(unknown) > 0 {
		t.Incomplete = true
		t.note("nodes left out because there is no such Node: %d, first %s", len(unknown), unknown[0])
	}
	if len(withoutAddress) > 0 {
		t.note("nodes left out because they have no address that fits --node-port-sync-type=%s and --ip-family=%s: %d, first %s",
			t.NodePortSync, t.IPFamily, len(withoutAddress), withoutAddress[0])
	}
	if len(withoutAddress) > 0 && len(endpoints) == 0 {
		t.warn("no instances: none of the Service's nodes has an address that fits --node-port-sync-type=%s and --ip-family=%s",
			t.NodePortSync, t.IPFamily)
	}
	return endpoints
}

func appendHost(endpoints []*rollcallv1.Endpoint, node, address string, h host, ports []portChoice) []*rollcallv1.Endpoint {
	for _, port := range ports {
		endpoints = append(endpoints, &rollcallv1.Endpoint{
			Kind: rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT, NodeName: node, Zone: h.zone,
			Address: address, Port: port.nodePort(), PortName: port.suffix, Ready: h.ready,
		})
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
		t.note("endpoints left out because they name no node: %d", withoutNode)
	}
	return hosts
}

// nodeAddress returns a node's first address of the chosen type, or "".
func (t *translation) nodeAddress(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	if t.NodePortSync != internalOnly {
		if address := t.firstAddress(node, corev1.NodeExternalIP); address != "" || t.NodePortSync == externalOnly {
			return address
		}
	}
	return t.firstAddress(node, corev1.NodeInternalIP)
}

func (t *translation) firstAddress(node *corev1.Node, kind corev1.NodeAddressType) string {
	addresses := slices.DeleteFunc(slices.Clone(node.Status.Addresses), func(a corev1.NodeAddress) bool { return a.Type != kind })
	addresses = keepFamily(t, addresses, func(a corev1.NodeAddress) string { return a.Address })
	if len(addresses) == 0 {
		return ""
	}
	return addresses[0].Address
}
