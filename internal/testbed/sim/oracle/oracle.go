// Package oracle checks rollcall's seven promises from the outside. It is told
// what each cluster calls for, every message that a writer receives or sends,
// and every Raft entry. It shares no code with the watcher or the writer, so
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

// The seven promises, and the two rules on which the fourth depends.
const (
	Converges      Promise = "converges"
	OnlyItsOwn     Promise = "touches only its own"
	NoChurn        Promise = "no churn"
	NoGap          Promise = "no gap"
	OneAuthor      Promise = "one author"
	ContainsFaults Promise = "contains faults"
	AcksAreTrue    Promise = "acks are true"
	Lease          Promise = "the lease"
	Hold           Promise = "the hold"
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
}

func (w Want) empty() bool { return !w.Refused && len(w.Instances) == 0 }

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

// Oracle is safe for concurrent use.
type Oracle struct {
	reapHold time.Duration
	report   func(Promise, string)

	mu      sync.Mutex
	now     *view
	truth   map[Service]Want
	streams map[hello]*Stream
	// steady instances have not changed, in Kubernetes or by an outsider's hand,
	// since the catalog was last found right.
	steady map[Service]map[Instance]Look
	// The writer may be wrong about edited Services, and after a restore about all.
	edited   map[Service]bool
	restored bool
	// An operator may be ending the hold of reaped clusters, and removing purged ones.
	reaped, purged map[string]bool
	// stripped instances lost their mark to an outsider.
	stripped map[model.Key]bool
	// vacant is when each node was last without instances.
	vacant    map[string]time.Time
	lastWrite time.Time
}

// New returns an oracle that calls report for each violation.
func New(reapHold time.Duration, report func(Promise, string)) *Oracle {
	return &Oracle{
		reapHold: reapHold, report: report, now: viewOf(&model.State{}),
		truth: map[Service]Want{}, streams: map[hello]*Stream{}, steady: map[Service]map[Instance]Look{},
		reaped: map[string]bool{}, purged: map[string]bool{},
		edited: map[Service]bool{}, stripped: map[model.Key]bool{}, vacant: map[string]time.Time{},
	}
}

func (o *Oracle) violated(promise Promise, format string, args ...any) {
	o.report(promise, fmt.Sprintf(format, args...))
}

func (o *Oracle) disturbed(service Service) bool { return o.restored || o.edited[service] }

// Calls says what a Service is about to call for.
func (o *Oracle) Calls(service Service, want Want) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.truth[service] = want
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
		have := o.now.own[service]
		for _, instance := range instancesOf(have, want) {
			if !matches(have[instance], want, instance) || slices.ContainsFunc(have[instance], (*stored).markedStale) {
				differences = append(differences, fmt.Sprintf("%v %v: %s", service, instance, contrast(have[instance], want, instance)))
			}
		}
	}
	slices.Sort(differences)
	return differences
}

// Settled says that the catalog has no differences at all and the system is at rest.
func (o *Oracle) Settled() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.restored = false
	clear(o.edited)
	clear(o.reaped)
	clear(o.purged)
	for service, want := range o.truth {
		o.steady[service] = maps.Clone(want.Instances)
	}
}
