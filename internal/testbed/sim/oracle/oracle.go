// Package oracle checks rollcall's eight promises from the outside. It is told
// what each cluster calls for, when each watcher lists, every message that a writer
// receives or sends, and every Raft entry.
//
// It shares no code with the watcher or the writer, so
// that it cannot share their mistakes.
package oracle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// Promise names what a violation breaks.
type Promise string

// The eight promises, the three rules on which the fourth depends, and the rule for checks.
const (
	Converges      Promise = "converges"
	OnlyItsOwn     Promise = "touches only its own"
	NoChurn        Promise = "no churn"
	NoGap          Promise = "no gap"
	OneAuthor      Promise = "one author"
	ContainsFaults Promise = "contains faults"
	AcksAreTrue    Promise = "acks are true"
	NeverSilent    Promise = "never silently wrong"
	Lease          Promise = "the lease"
	Hold           Promise = "the hold"
	Grace          Promise = "the address grace"
	Health         Promise = "checks improve only on current knowledge"
)

// Instance tells apart the instances of one Service.
type Instance struct {
	Name, Address string
	Port          int
}

// Compare orders instances by name, address and port.
func (i Instance) Compare(other Instance) int {
	return cmp.Or(cmp.Compare(i.Name, other.Name), cmp.Compare(i.Address, other.Address), cmp.Compare(i.Port, other.Port))
}

// Look is what can change about an instance.
type Look struct {
	// Tags are joined by commas. Version is the meta value of that name.
	Tags, Version, Pod string
	Ready              bool
}

// Want is what a Service calls for. The zero value is a Service that is gone.
type Want struct {
	Refused   bool
	Instances map[Instance]Look
	// Blank instances have lost their address. They may stay for the grace.
	Blank map[Instance]Look
}

// allows reports whether an instance is wanted or blank, and gives its look.
func (w Want) allows(instance Instance) (Look, bool) {
	if look, blank := w.Blank[instance]; blank {
		return look, true
	}
	look, wanted := w.Instances[instance]
	return look, wanted
}

// readyAt reports whether an instance of any name is ready at the same address and port.
func (w Want) readyAt(at Instance) bool {
	for _, instances := range []map[Instance]Look{w.Instances, w.Blank} {
		for other, look := range instances {
			if look.Ready && other.Address == at.Address && other.Port == at.Port {
				return true
			}
		}
	}
	return false
}

func (w Want) empty() bool { return !w.Refused && len(w.Instances)+len(w.Blank) == 0 }

// Service is one cluster's "namespace/name".
type Service struct{ Cluster, Name string }

func (s Service) String() string { return s.Cluster + ":" + s.Name }

// Origin says where a request to Consul came from.
type Origin struct {
	Writer string
	// Index is Consul's when the request was sent.
	Index uint64
	Sent  time.Time
}

type originKey struct{}

// From labels a request's context.
func From(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// OriginOf returns the label of a Raft entry's context, which an outsider's lacks.
func OriginOf(ctx context.Context) (Origin, bool) {
	if ctx == nil {
		return Origin{}, false
	}
	origin, ok := ctx.Value(originKey{}).(Origin)
	return origin, ok
}

// Config is what the oracle must know of the deployment.
type Config struct {
	ReapHold time.Duration
	// AddressOf returns the address that a Kubernetes node has unless it is blank,
	// or for "" that of the load balancers.
	AddressOf func(node string) string
	// Report is called for each violation.
	Report func(Promise, string)
}

// Oracle is safe for concurrent use.
type Oracle struct {
	config Config

	mu      sync.Mutex
	now     *view
	truth   map[Service]Want
	history map[Service]history
	streams map[hello]*Stream
	// readAt is when the cluster was read for each snapshot that a watcher has sent.
	readAt    map[snapshotID]time.Time
	clusters  map[string]*clusterState
	settledAt time.Time
	// steady instances have not changed, in Kubernetes or by an outsider's hand,
	// since the catalog was last found right.
	steady map[Service]map[Instance]Look
	// The writer may be wrong about edited Services, and after a restore about all.
	edited   map[Service]bool
	restored bool
	// restoredAt is the time of the last restore, however long ago.
	restoredAt time.Time
	// An operator may be ending the hold of reaped clusters, and removing purged ones.
	reaped, purged map[string]bool
	// stripped instances lost their mark to an outsider.
	stripped map[model.Key]bool
	// vacant is when each node was last without instances.
	vacant    map[string]time.Time
	lastWrite time.Time
	traffic
}

// clusterState is what outlasts a cluster's streams.
type clusterState struct {
	// held is what a writer has acked as held, and must go on holding.
	held map[heldName]bool
	// lostAt is when a snapshot first lacked each name. No hold can have begun earlier.
	lostAt map[heldName]time.Time
	// staleAt is when it last went stale, and writtenAt when an instance was last written.
	staleAt, writtenAt time.Time
	// refusedAt is when a stream ended past twice the limit, or zero once a later one has had an ack.
	refusedAt time.Time
}

func (o *Oracle) cluster(id string) *clusterState {
	if o.clusters[id] == nil {
		o.clusters[id] = &clusterState{held: map[heldName]bool{}, lostAt: map[heldName]time.Time{}}
	}
	return o.clusters[id]
}

// New returns an oracle for an empty catalog.
func New(config Config) *Oracle {
	return &Oracle{
		config: config, now: viewOf(&model.State{}), traffic: newTraffic(),
		history: map[Service]history{}, readAt: map[snapshotID]time.Time{}, clusters: map[string]*clusterState{},
		truth: map[Service]Want{}, streams: map[hello]*Stream{}, steady: map[Service]map[Instance]Look{},
		reaped: map[string]bool{}, purged: map[string]bool{},
		edited: map[Service]bool{}, stripped: map[model.Key]bool{}, vacant: map[string]time.Time{},
	}
}

func (o *Oracle) violated(promise Promise, format string, args ...any) {
	o.config.Report(promise, fmt.Sprintf(format, args...))
}

func (o *Oracle) disturbed(service Service) bool { return o.restored || o.edited[service] }

// Calls says what a Service is about to call for, and which addresses will have a
// ready pod of its behind them, whether or not it calls for those. uid is its cluster's.
func (o *Oracle) Calls(uid string, service Service, want Want, alive map[string]bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if holds := o.noteEra(uid, service, era{time.Now(), want, alive}); !holds {
		return
	}
	o.truth[service], o.history[service] = want, o.sources[uid][service]
	maps.DeleteFunc(o.steady[service], func(instance Instance, look Look) bool {
		next, stays := want.Instances[instance]
		return !stays || next != look
	})
}

// Moves says that a cluster is about to ask for another node.
func (o *Oracle) Moves(cluster string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.steady, func(service Service, _ map[Instance]Look) bool { return service.Cluster == cluster })
}

// Reaps says that an operator is about to end a cluster's hold.
func (o *Oracle) Reaps(cluster string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reaped[cluster] = true
}

// Purges says that an operator is about to ask for a cluster's removal.
func (o *Oracle) Purges(cluster string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.purged[cluster] = true
}

// LastWrite returns when a writer last cost a Raft entry.
func (o *Oracle) LastWrite() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lastWrite
}

// Differences lists how the catalog differs from what the clusters call for.
// It leaves out refused Services, and those that are excused.
func (o *Oracle) Differences(excused func(Service) bool) (differences []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for service, want := range o.truth {
		if want.Refused || excused(service) {
			continue
		}
		have, record := o.now.own[service], o.now.record(service.Cluster)
		for _, instance := range instancesOf(have, want) {
			if !isRight(have[instance], want, instance) || !record.showsDrains(have[instance]) {
				differences = append(differences, fmt.Sprintf("%v %v: %s", service, instance, contrast(have[instance], want, instance)))
			}
		}
	}
	slices.Sort(differences)
	return differences
}

// isRight is stricter than matches: no grace and no stale status may be left.
func isRight(have []*stored, want Want, instance Instance) bool {
	return matches(have, Want{Instances: want.Instances}, instance) && !slices.ContainsFunc(have, (*stored).markedStale)
}

// Settled says that the catalog has no differences at all and the system is at rest.
func (o *Oracle) Settled() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.restored, o.settledAt = false, time.Now()
	clear(o.clusters)
	clear(o.edited)
	clear(o.reaped)
	clear(o.purged)
	clear(o.undrains)
	for service, want := range o.truth {
		o.steady[service] = maps.Clone(want.Instances)
	}
}
