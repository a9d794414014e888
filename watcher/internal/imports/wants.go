package imports

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// group is what all endpoints of one slice have in common.
type group struct {
	family   discoveryv1.AddressType
	portName string
	// port is the instances'. It is 0 for a Service that has no ports.
	port int32
}

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.family, b.family), cmp.Compare(a.portName, b.portName), cmp.Compare(a.port, b.port))
}

// endpoints says of each address whether it is ready.
type endpoints map[string]bool

// wants collects the endpoints that a Service should have.
type wants struct {
	service  *corev1.Service
	tags     []string
	networks []netip.Prefix

	groups   map[group]endpoints
	problems []string
	// examples has, for each warning, the first instance that it is about.
	examples map[string]string
	// unmatched are the warnings that are about no instance.
	unmatched []string
}

// addPort adds a name's instances. Unless they are surely all that Consul has, what
// the slices have stays too. So after a restart the slices are the last known answer.
func (w *wants) addPort(port Port, answer *Answer, own []*discoveryv1.EndpointSlice) {
	if answer != nil {
		for _, instance := range answer.Instances {
			w.addInstance(port, instance)
		}
	}
	if answer != nil && answer.Doubt == nil {
		w.warnIfNoneMatches(port.ConsulName, answer)
		return
	}
	for _, slice := range own {
		g, stored := contentsOf(slice)
		if slice.Annotations[translate.AnnotationConsulName] == port.ConsulName && !hasPort(w.service, g.portName) {
			g.portName = port.Name // The port has been renamed.
		}
		for address, ready := range stored {
			if _, known := w.groups[g][address]; !known && g.portName == port.Name {
				w.add(g, address, ready)
			}
		}
	}
	// A read that fails is a problem only once that has lasted, which a plan cannot know.
	if answer != nil && answer.Doubt.GetReason() != rollcallv1.DoubtReason_DOUBT_REASON_UNREADABLE {
		w.problems = append(w.problems, fmt.Sprintf("the Consul name %q: %s", port.ConsulName, answer.Doubt.GetMessage()))
		w.problems = slices.Compact(slices.Sorted(slices.Values(w.problems)))
	}
}

func (w *wants) addInstance(port Port, instance *rollcallv1.ImportedInstance) {
	if !hasAllTags(instance, w.tags) {
		return
	}
	address, fault := w.addressOf(instance)
	if fault == "" && port.Port != 0 && instance.GetPort() == 0 {
		fault = "it has no port"
	}
	if fault != "" {
		w.warn(fmt.Sprintf("an instance of %q is left out if %s", port.ConsulName, fault), instance)
		return
	}
	g := group{family: familyOf(address), portName: port.Name}
	if port.Port != 0 {
		g.port = int32(instance.GetPort())
	}
	if isHeadless(w.service) && g.port != port.Port {
		w.warn(fmt.Sprintf("a headless Service does not redirect port %d, so only clients that use SRV records reach an instance of %q on another",
			port.Port, port.ConsulName), instance)
	}
	// Several instances may stand for one backend. It is ready if any of them says so.
	w.add(g, address.String(), instance.GetReady() || w.groups[g][address.String()])
}

func (w *wants) add(g group, address string, ready bool) {
	if w.groups[g] == nil {
		w.groups[g] = endpoints{}
	}
	w.groups[g][address] = ready
}

// hasAllTags ignores letter case, as Consul's own queries by tag do.
func hasAllTags(instance *rollcallv1.ImportedInstance, tags []string) bool {
	return !slices.ContainsFunc(tags, func(tag string) bool {
		return !slices.ContainsFunc(instance.GetTags(), func(its string) bool { return strings.EqualFold(its, tag) })
	})
}

// addressOf returns an instance's address, or why it is of no use. One address that
// the API server refuses would fail its whole slice.
func (w *wants) addressOf(instance *rollcallv1.ImportedInstance) (_ netip.Addr, fault string) {
	address, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(instance.GetAddress()), "[]"))
	address = address.Unmap()
	families := w.service.Spec.IPFamilies
	switch {
	case err != nil || address.Zone() != "":
		fault = "its address is a host name, or otherwise not a plain IP address"
	case address.IsUnspecified() || address.IsLoopback() || address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast():
		fault = "its address is unspecified, loopback or link-local, which Kubernetes refuses"
	case len(families) > 0 && !slices.Contains(families, corev1.IPFamily(familyOf(address))):
		fault = "its address is of a family that is not among the Service's ipFamilies"
	case len(w.networks) > 0 && !slices.ContainsFunc(w.networks, func(network netip.Prefix) bool { return network.Contains(address) }):
		fault = "its address is outside --import-cidr"
	}
	return address, fault
}

func familyOf(address netip.Addr) discoveryv1.AddressType {
	if address.Is4() {
		return discoveryv1.AddressTypeIPv4
	}
	return discoveryv1.AddressTypeIPv6
}

func hasPort(service *corev1.Service, name string) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Name == name })
}

func isHeadless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

// warn keeps one example for each warning, so that a name with many such instances
// causes one Event.
func (w *wants) warn(warning string, instance *rollcallv1.ImportedInstance) {
	example := fmt.Sprintf("%.80q on node %.80q, at %.80q", instance.GetKey().GetId(), instance.GetKey().GetNode(), instance.GetAddress())
	if w.examples == nil {
		w.examples = map[string]string{}
	}
	w.examples[warning] = min(example, cmp.Or(w.examples[warning], example))
}

// warnIfNoneMatches is the only sign of a misspelt name or tag.
func (w *wants) warnIfNoneMatches(name string, answer *Answer) {
	switch {
	case len(answer.Instances) == 0:
		w.unmatched = append(w.unmatched, fmt.Sprintf("Consul has no instance of %q outside this cluster", name))
	case !slices.ContainsFunc(answer.Instances, func(instance *rollcallv1.ImportedInstance) bool { return hasAllTags(instance, w.tags) }):
		w.unmatched = append(w.unmatched, fmt.Sprintf("no instance of %q has all of the tags %.80q", name, w.tags))
	}
}

func (w *wants) warnings() []string {
	warnings := slices.Clone(w.unmatched)
	for warning, example := range w.examples {
		warnings = append(warnings, warning+"; one is "+example)
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}
