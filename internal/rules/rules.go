// Package rules holds the limits of the protocol and of Consul's catalog. The
// watcher applies them to warn its users early; the writer applies them again,
// because a watcher may be a third party's program.
package rules

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// Limits and defaults of the protocol.
const (
	ProtocolVersion = 1
	MaxMessageBytes = 4 << 20

	MinLeaseTTL     = 3 * time.Second
	DefaultLeaseTTL = 30 * time.Second
	// MaxAliveFor bounds ProbeRequest.alive_for.
	MaxAliveFor        = 10 * time.Minute
	DefaultExpireAfter = 72 * time.Hour
	// MaxReconnectDelay is the longest that a watcher waits between attempts.
	MaxReconnectDelay = 5 * time.Second

	DefaultNodeCapacity = 1000
)

const (
	maxNameBytes     = 255
	maxNodeNameBytes = 200
	maxAddressBytes  = 255
)

var (
	dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	nodeName = regexp.MustCompile(`^[A-Za-z0-9][-_.A-Za-z0-9]*$`)
)

// CleanClusterID returns the cluster ID that a typed one stands for.
func CleanClusterID(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

// ClusterID checks a cluster's ID. "--" is reserved for the names of spill nodes.
func ClusterID(id string) error {
	if !dnsLabel.MatchString(id) || strings.Contains(id, "--") {
		return fmt.Errorf(`cluster ID %.80q must be 1 to 63 lower-case letters, digits and inner dashes, without "--"`, id)
	}
	return nil
}

// DefaultNode returns the first node of a cluster that names none.
func DefaultNode(clusterID string) string { return "k8s-sync-" + clusterID }

// NodeName checks the name of a synthetic Consul node.
func NodeName(name string) error {
	if len(name) > maxNodeNameBytes || !nodeName.MatchString(name) {
		return fmt.Errorf("node name %.80q must be 1 to %d letters, digits, dots, dashes and underscores, and start with a letter or digit",
			name, maxNodeNameBytes)
	}
	return nil
}

// Service checks a Service's "namespace/name".
func Service(service string) error {
	namespace, name, _ := strings.Cut(service, "/")
	if !dnsLabel.MatchString(namespace) || !dnsLabel.MatchString(name) {
		return fmt.Errorf("service %.140q must be namespace/name, each a lower-case DNS label", service)
	}
	return nil
}

// NamespaceOf returns the first half of "namespace/name".
func NamespaceOf(service string) string {
	namespace, _, _ := strings.Cut(service, "/")
	return namespace
}

// ConsulName checks a Consul service name.
func ConsulName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("the Consul name is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the Consul name %.40q… has %d bytes; the limit is %d", name, len(name), maxNameBytes)
	case strings.EqualFold(name, "consul"):
		return fmt.Errorf("the Consul name %q is reserved for Consul's servers", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the Consul name %q has a control character", name)
	}
	return nil
}

// PerPortName is the Consul name of an endpoint with the given port name.
func PerPortName(consulName, portName string) string {
	if portName == "" {
		return consulName
	}
	return consulName + "-" + portName
}

// Address checks an instance's address.
func Address(address string) error {
	if address == "" || len(address) > maxAddressBytes ||
		strings.ContainsFunc(address, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return fmt.Errorf("address %.80q is not an IP address or a host name", address)
	}
	if ip, err := netip.ParseAddr(strings.Trim(address, "[]")); err == nil && ip.Unmap().IsUnspecified() {
		return fmt.Errorf("address %q is one that Consul refuses", address)
	}
	return nil
}
