package watcher

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/kubeapi"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/externalname"
	"github.com/rollcall/rollcall/watcher/internal/resolver"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// Options select Services and name their instances.
type Options = translate.Options

// DefaultOptions returns the defaults of the selection and naming flags.
func DefaultOptions() Options { return translate.DefaultOptions() }

// Kubernetes is a client of the kinds that a watcher uses.
type Kubernetes = kubeapi.Client

// NewKubernetes returns a client of an API server. It makes no request.
func NewKubernetes(config *rest.Config) (Kubernetes, error) { return kubeapi.New(config) }

// ExternalNames say where and how to make an ExternalName Service for each Consul name.
// An empty Namespace is "default", and an empty Domain "consul".
type ExternalNames = externalname.Options

// DNS looks up host names. A *net.Resolver is one.
type DNS = resolver.DNS

// DNSAt returns a DNS that asks one server, given as an IP address with or without a port.
func DNSAt(server string) (DNS, error) { return resolver.At(server) }

// DefaultAddressGrace is the default of --address-grace.
const DefaultAddressGrace = 5 * time.Minute

// DefaultReadinessGateTimeout is the default of --readiness-gate-timeout.
const DefaultReadinessGateTimeout = 10 * time.Minute

const (
	maxProbeInterval = 5 * time.Second
	// minResyncInterval keeps a mistaken unit from listing the cluster without pause.
	minResyncInterval = time.Second
)

// Config sets up a Watcher. Kubernetes and Options are required, and to Run also
// Writers and transport credentials among the DialOptions.
type Config struct {
	Kubernetes Kubernetes
	Options    Options

	// Writers are gRPC targets. Any of them will do.
	Writers     []string
	DialOptions []grpc.DialOption
	// Datacenter is the Consul datacenter to sync to; writers of others are refused.
	// If it is empty, the watcher uses the datacenter that has the cluster, or else the first writer's.
	Datacenter string

	// ClusterID derives from the cluster's UID if it is empty.
	ClusterID string
	// ClusterUID tells this cluster from another with the same ID. If it is empty, it is the UID
	// of kube-system or, if that is forbidden, of the first Namespace that Options list.
	ClusterUID string
	// Name tells operators which watcher this is.
	Name string
	// Version tells operators which build this is.
	Version string
	// NodeName, NodeCapacity and Lease are as in the protocol's Hello. So an unset
	// Lease.OnStale is keep; the command line's default is STALE_ACTION_AUTO.
	NodeName     string
	NodeCapacity uint32
	Lease        *rollcallv1.LeasePolicy
	// Adopt takes over what consul-k8s sync-catalog registered with Options.Tag.
	Adopt bool
	// AcceptPortChanges lets adoption change a Service's ports. Otherwise that Service is refused.
	AcceptPortChanges bool
	// ResyncInterval is stream.DefaultResyncInterval if zero, and otherwise at least a second.
	ResyncInterval time.Duration
	// AddressGrace is how long an instance stays after the address of its load
	// balancer, Ingress, Gateway or node has gone blank. Zero removes it at once; the
	// command line's default is DefaultAddressGrace.
	AddressGrace time.Duration
	// ReadinessGateTimeout is how long a pod waits for Consul under Options.ReadinessGates.
	// Zero is for ever; the command line's default is DefaultReadinessGateTimeout.
	ReadinessGateTimeout time.Duration
	// ExternalNames, if set, makes a Service for each Consul name, as consul-k8s does.
	// Like Options.Import, it needs writers that serve imports.
	ExternalNames *ExternalNames
	// ReportUnkeptNames reports a fault if the cluster has ExternalName Services for Consul names
	// while ExternalNames is nil, so that nothing updates them.
	ReportUnkeptNames bool
	// DNS resolves the host names of imported instances. It is the system's if nil.
	DNS DNS
	// Conditions keeps rollcall/Exported and rollcall/Imported in the status of Services.
	Conditions bool
	// ImportOnly leaves Consul as it is. The cluster has no record there, and no lease.
	ImportOnly bool
	// Election, if set, makes this watcher one of several, of which one syncs.
	Election *Election

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Election names the coordination.k8s.io Lease that watchers compete for.
type Election struct {
	Namespace string
	Name      string
}

func (c Config) clean() (Config, error) {
	var err error
	c.Options, err = c.Options.Clean()
	errs := []error{err}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.DNS == nil {
		c.DNS = net.DefaultResolver
	}
	c.ClusterID = rules.CleanClusterID(c.ClusterID)
	if c.ClusterID != "" {
		errs = append(errs, inFlag("--cluster-id", rules.ClusterID(c.ClusterID)))
	}
	c.ClusterUID, err = cleanUID(c.ClusterUID)
	errs = append(errs, err)
	c.Datacenter = strings.ToLower(strings.TrimSpace(c.Datacenter))
	c.NodeName = strings.TrimSpace(c.NodeName)
	if c.NodeName != "" {
		errs = append(errs, inFlag("--consul-node-name", rules.NodeName(c.NodeName)))
	}
	if c.leaseTTL() < rules.MinLeaseTTL {
		errs = append(errs, fmt.Errorf("--lease-ttl is %v; the least is %v", c.leaseTTL(), rules.MinLeaseTTL))
	}
	if after := c.Lease.GetExpireAfter().AsDuration(); after < 0 {
		errs = append(errs, fmt.Errorf("--expire-after is %v; it must be positive, or 0 for never", after))
	}
	if c.ResyncInterval != 0 && c.ResyncInterval < minResyncInterval {
		errs = append(errs, fmt.Errorf("--resync-interval is %v; the least is %v", c.ResyncInterval, minResyncInterval))
	}
	if c.AddressGrace < 0 {
		errs = append(errs, fmt.Errorf("--address-grace is %v; it must be positive, or 0 for none", c.AddressGrace))
	}
	if c.ReadinessGateTimeout < 0 {
		errs = append(errs, fmt.Errorf("--readiness-gate-timeout is %v; it must be positive, or 0 for never", c.ReadinessGateTimeout))
	}
	if c.Options.ReadinessGates && c.ImportOnly {
		errs = append(errs, errors.New("--readiness-gates waits for instances in Consul, and --to-consul=false registers none; drop one of them"))
	}
	if c.ExternalNames != nil {
		names, err := externalname.Clean(*c.ExternalNames)
		c.ExternalNames, errs = &names, append(errs, err)
	}
	if e := c.Election; e != nil && (validation.IsDNS1123Label(e.Namespace) != nil || validation.IsDNS1123Subdomain(e.Name) != nil) {
		errs = append(errs, fmt.Errorf("--leader-elect-namespace %q and --leader-elect-name %q must be lower-case DNS names", e.Namespace, e.Name))
	}
	return c, errors.Join(errs...)
}

// cleanUID takes only a UUID, so that a UID that was cut short does not make a new cluster.
func cleanUID(text string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return "", nil
	}
	uid, err := uuid.Parse(text)
	if err != nil {
		return "", fmt.Errorf("--cluster-uid is %.80q; it must be a UUID, as `rollcall status CLUSTER` shows it", text)
	}
	return uid.String(), nil
}

// writeNamespace returns the namespace of the ExternalName Services, or "" if none are made.
func (c Config) writeNamespace() string {
	if c.ExternalNames == nil {
		return ""
	}
	return c.ExternalNames.Namespace
}

func inFlag(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

func (c Config) leaseTTL() time.Duration {
	if c.Lease.GetTtl() == nil {
		return rules.DefaultLeaseTTL
	}
	return c.Lease.GetTtl().AsDuration()
}

// probeInterval is the time between proofs of contact with the API server.
func (c Config) probeInterval() time.Duration { return min(c.leaseTTL()/6, maxProbeInterval) }

// hello describes the cluster that has the given UID.
func (c Config) hello(uid string) *rollcallv1.Hello {
	hello := &rollcallv1.Hello{
		ClusterId: cmp.Or(c.ClusterID, derivedID(uid)), ClusterUid: uid, Watcher: c.Name,
		NodeName: c.NodeName, NodeCapacity: c.NodeCapacity, Lease: c.Lease, Settings: c.helloSettings(),
	}
	hello.Datacenter, hello.WatcherVersion = c.Datacenter, c.Version
	hello.AcceptPortChanges = c.AcceptPortChanges
	if c.Adopt {
		hello.Adoption = &rollcallv1.Adoption{SyncTag: c.Options.Tag}
	}
	if c.AddressGrace > 0 {
		hello.AddressGrace = durationpb.New(c.AddressGrace)
	}
	return hello
}

// derivedID must never change: it names a cluster's record, nodes and marks.
func derivedID(uid string) string {
	sum := sha256.Sum256([]byte(uid))
	return hex.EncodeToString(sum[:6])
}
