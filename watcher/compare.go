package watcher

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// Catalog is what a writer knows of one Service.
type Catalog struct {
	// Instances are those that Consul has.
	Instances []Instance `json:"instances"`
	// Differences say how the instances differ from what the Service calls for.
	Differences []string `json:"differences,omitempty"`
	// Rejections are the writer's rejections of the Service, and its reasons for keeping the Service's instances.
	Rejections []string `json:"rejections,omitempty"`
	// Concerns are faults of the whole cluster that may be the cause. They are the
	// caller's to set.
	Concerns []string `json:"concerns,omitempty"`
}

// Compare adds what Consul has of the Service and what the writer says of it, and
// corrects the verdict. The cluster is nil if the writer does not know it.
func (e *Explanation) Compare(cluster *rollcallv1.Cluster, stored []*rollcallv1.Instance) {
	e.applyDrains(cluster.GetDrains()...)
	if silence := cluster.GetSilence(); silence != nil {
		e.applyDrains(silence)
	}
	e.Consul = &Catalog{Instances: []Instance{}, Differences: e.differences(stored)}
	for _, instance := range stored {
		e.Consul.Instances = append(e.Consul.Instances, storedInstance(instance))
	}
	namespace := rules.NamespaceOf(e.Service)
	for _, rejection := range cluster.GetStream().GetRejections() {
		if rejection.GetService() == e.Service || rejection.GetService() == rules.WholeNamespace(namespace) {
			e.Consul.Rejections = append(e.Consul.Rejections, rejection.GetMessage())
		}
	}
	e.Consul.Rejections = append(e.Consul.Rejections, reasonsKept(stored)...)
	switch {
	case len(e.Consul.Differences) == 0 || e.Verdict == verdictRefused:
	case len(stored) == 0:
		e.Verdict = verdictMissing
	default:
		e.Verdict = verdictDiffers
	}
}

// reasonsKept has a line for each reason for which instances are kept.
func reasonsKept(stored []*rollcallv1.Instance) (lines []string) {
	counts := map[rollcallv1.KeptReason]int{}
	for _, instance := range stored {
		if kept := instance.GetKept(); kept != nil {
			counts[kept.GetReason()]++
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("instances kept as %s: %d", strings.ToLower(strings.TrimPrefix(reason.String(), "KEPT_REASON_")), counts[reason]))
	}
	return lines
}

// applyDrains expects the instances that a drain covers to be critical.
func (e *Explanation) applyDrains(drains ...*rollcallv1.Drain) {
	for _, drain := range drains {
		covered := false
		for i, instance := range e.Instances {
			if cmp.Or(drain.GetService(), e.Service) == e.Service && !slices.Contains(drain.GetSparedNames(), strings.ToLower(instance.ConsulName)) {
				e.Instances[i].Health, covered = "critical", true
			}
		}
		if covered {
			e.Decisions = append(e.Decisions, strings.TrimSuffix(fmt.Sprintf("critical: drained by %s: %s", drain.GetBy(), drain.GetReason()), ": "))
		}
	}
}

// NeedsAttention reports whether Compare found a difference, a rejection, a problem with the
// imports, or a selected Service that has nothing in Consul.
func (e *Explanation) NeedsAttention() bool {
	if e.Consul == nil {
		return false
	}
	importsAmiss := e.Imports != nil && len(e.Imports.Problems) > 0
	return importsAmiss || len(e.Consul.Rejections) > 0 || slices.Contains([]string{verdictNoInstances, verdictRefused, verdictMissing, verdictDiffers}, e.Verdict)
}

func (e *Explanation) differences(stored []*rollcallv1.Instance) (found []string) {
	// Two nodes may share an address, so a place may have several instances.
	unmatched := map[string][]Instance{}
	for _, want := range e.Instances {
		unmatched[want.place()] = append(unmatched[want.place()], want)
	}
	for _, instance := range stored {
		got := storedInstance(instance)
		candidates := unmatched[got.place()]
		if len(candidates) == 0 {
			found = append(found, got.place()+" is in Consul, but not called for")
			continue
		}
		i := max(0, slices.IndexFunc(candidates, func(want Instance) bool { return want.Health == got.Health }))
		if field := e.differingField(candidates[i], instance); field != "" {
			found = append(found, fmt.Sprintf("%s has %s in Consul", got.place(), field))
		}
		unmatched[got.place()] = slices.Delete(candidates, i, i+1)
	}
	for place, missing := range unmatched {
		if len(missing) > 0 {
			found = append(found, place+" is missing from Consul")
		}
	}
	slices.Sort(found)
	return found
}

// differingField describes the first stored field that is not as wanted, or is "".
func (e *Explanation) differingField(want Instance, got *rollcallv1.Instance) string {
	switch health := storedHealth(got); {
	case health != want.Health:
		return "the health " + health
	case !slices.Equal(got.GetTags(), e.tagsOf(want)):
		return fmt.Sprintf("the tags %q", got.GetTags())
	case max(got.GetWeight(), 1) != e.Weight:
		return fmt.Sprint("the weight ", got.GetWeight())
	}
	for _, key := range slices.Sorted(maps.Keys(e.Meta)) {
		if value := got.GetMeta()[key]; value != e.Meta[key] {
			return fmt.Sprintf("the meta %s=%q", key, value)
		}
	}
	return ""
}

func (i Instance) place() string {
	return strings.ToLower(i.ConsulName) + " at " + net.JoinHostPort(i.Address, fmt.Sprint(i.Port))
}

func storedInstance(i *rollcallv1.Instance) Instance {
	meta := i.GetMeta()
	return Instance{
		ConsulName: i.GetConsulName(), Address: i.GetAddress(), Port: i.GetPort(), Health: storedHealth(i),
		Node: meta["external-k8s-node-name"], Target: strings.Trim(meta[rules.MetaRefKind]+"/"+meta[rules.MetaRefName], "/"),
	}
}

func storedHealth(i *rollcallv1.Instance) string {
	if i.GetHealth() == rollcallv1.Health_HEALTH_UNSPECIFIED {
		return "unchecked"
	}
	return strings.ToLower(strings.TrimPrefix(i.GetHealth().String(), "HEALTH_"))
}
