package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

// All clusters use the same names and addresses, so nothing but the mark tells
// their instances apart.
const (
	namespace    = "shop"
	hosts        = 3
	loadBalancer = "203.0.113.1"
	// refusedName is the one name that no Service may have.
	refusedName = "consul"
)

// ports are every Service's. The first is the default.
var ports = []struct {
	name                    string
	service, target, onHost int32
}{{"http", 80, 8080, 30080}, {"admin", 90, 9090, 30090}}

// service is a Service and its two EndpointSlices.
type service struct {
	cluster *cluster
	name    string

	exists, unsynced, perPort bool
	blank                     bool // whether its load balancer has lost its address
	kind                      corev1.ServiceType
	alias, tag, version       string
	slices                    [2]map[int]pod // by the last byte of the address

	uid     string
	imports importSpec
}

type pod struct {
	name  string
	ready bool
}

func podAddress(n int) string  { return "198.18.0." + strconv.Itoa(n) }
func hostName(n int) string    { return "host" + strconv.Itoa(n%hosts) }
func hostAddress(n int) string { return "192.0.2." + strconv.Itoa(1+n%hosts) }

// addressOf returns the address of a host, or for "" that of the load balancers.
func addressOf(host string) string {
	for n := range hosts {
		if hostName(n) == host {
			return hostAddress(n)
		}
	}
	return loadBalancer
}

func (s *service) key() oracle.Service {
	return oracle.Service{Cluster: s.cluster.id, Name: namespace + "/" + s.name}
}

func (s *service) consulName() string {
	name := s.cluster.Prefix + s.name
	if s.cluster.Suffix {
		name += "-" + namespace
	}
	return cmp.Or(s.alias, name)
}

// want works out what the Service calls for, without the watcher's code.
func (s *service) want() oracle.Want {
	if !s.exists || s.unsynced {
		return oracle.Want{}
	}
	if s.alias == refusedName {
		return oracle.Want{Refused: true}
	}
	want := oracle.Want{Instances: map[oracle.Instance]oracle.Look{}, Blank: map[oracle.Instance]oracle.Look{}}
	s.addInstances(want, s.consulName(), 0)
	for i, port := range ports {
		if s.perPort {
			s.addInstances(want, s.consulName()+"-"+port.name, i)
		}
	}
	return want
}

func (s *service) addInstances(want oracle.Want, name string, port int) {
	add := func(address string, blank bool, port int32, p pod) {
		at := oracle.Instance{Name: name, Address: address, Port: int(port)}
		instances := want.Instances
		if blank {
			instances = want.Blank
		}
		instances[at] = oracle.Look{Tags: "k8s," + s.tag, Version: s.version, Pod: p.name, Ready: p.ready || instances[at].Ready}
	}
	if s.kind == corev1.ServiceTypeLoadBalancer {
		add(loadBalancer, s.blank, ports[port].service, pod{})
	}
	for _, slice := range s.slices {
		for n, p := range slice {
			switch s.kind {
			case corev1.ServiceTypeLoadBalancer:
				add(loadBalancer, s.blank, ports[port].service, pod{ready: p.ready})
			case corev1.ServiceTypeNodePort:
				add(hostAddress(n), s.cluster.blankHosts[n%hosts], ports[port].onHost, pod{ready: p.ready})
			default:
				add(podAddress(n), false, ports[port].target, p)
			}
		}
	}
}

// alive returns the addresses that lead to a ready pod.
func (s *service) alive() map[string]bool {
	alive := map[string]bool{}
	for _, slice := range s.slices {
		for n, p := range slice {
			if p.ready {
				alive[podAddress(n)], alive[hostAddress(n)], alive[loadBalancer] = true, true, true
			}
		}
	}
	return alive
}

// announce must come before the API server hears of a change.
func (s *service) announce() {
	want := s.want()
	s.cluster.world.note("%v calls for %v", s.key(), want)
	s.cluster.world.oracle.Calls(s.cluster.api.UID, s.key(), want, s.alive())
	s.announceImports()
}

func (c *cluster) announce() {
	for _, s := range c.services {
		s.announce()
	}
}

// publish writes the Service object.
func (s *service) publish() {
	s.renewUID()
	s.announce()
	if !s.exists {
		s.cluster.api.Services.Delete(s.key().Name)
		return
	}
	object := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.name, Annotations: map[string]string{
		"consul.hashicorp.com/service-sync":         strconv.FormatBool(!s.unsynced),
		"consul.hashicorp.com/service-tags":         s.tag,
		"consul.hashicorp.com/service-meta-version": s.version,
		"rollcall/per-port":                         strconv.FormatBool(s.perPort),
	}}}
	object.UID, object.Spec.Type = types.UID(s.uid), s.kind
	s.imports.annotate(object)
	if s.alias != "" {
		object.Annotations["consul.hashicorp.com/service-name"] = s.alias
	}
	if !s.blank {
		object.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: loadBalancer}}
	}
	for _, port := range ports {
		object.Spec.Ports = append(object.Spec.Ports, corev1.ServicePort{Name: port.name, Port: port.service, NodePort: port.onHost})
	}
	s.cluster.api.Services.Put(object)
}

func (s *service) publishSlice(i int) {
	s.announce()
	object := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: fmt.Sprintf("%s-%d", s.name, i), Labels: map[string]string{discoveryv1.LabelServiceName: s.name},
	}}
	for _, port := range ports {
		object.Ports = append(object.Ports, discoveryv1.EndpointPort{Name: &port.name, Port: &port.target})
	}
	for _, n := range slices.Sorted(maps.Keys(s.slices[i])) {
		p := s.slices[i][n]
		object.Endpoints = append(object.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{podAddress(n)}, NodeName: new(hostName(n)), Conditions: discoveryv1.EndpointConditions{Ready: &p.ready},
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: p.name},
		})
	}
	s.cluster.api.Slices.Put(object)
}

func (c *cluster) nodeObject(n int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: hostName(n)}}
	if !c.blankHosts[n] {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: hostAddress(n)}}
	}
	return node
}
