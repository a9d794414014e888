package watcher

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// Explanation tells what becomes of one Service, and why.
type Explanation struct {
	// Service is "namespace/name".
	Service string `json:"service"`
	// Verdict is "synced", "no instances", "not synced" or "refused". Compare adds
	// "not in Consul" and "differs from Consul", and Distrust "unknown". A Service that
	// imports and is not selected has the verdict of its imports.
	Verdict string `json:"verdict"`
	// Assumed is the verdict under flags that may not be the watcher's. Only Distrust sets it.
	Assumed string `json:"assumed,omitempty"`
	// Conditions are those that a watcher keeps in the Service's status.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Reason says why the Service calls for no instance, though it is selected.
	Reason string `json:"reason,omitempty"`
	// Flags says where the options came from. The caller sets it.
	Flags string `json:"flags,omitempty"`
	// Decisions name the rule, annotation or flag behind each step, in order.
	Decisions []string `json:"decisions"`
	Warnings  []string `json:"warnings,omitempty"`

	Tags []string `json:"tags,omitempty"`
	// PortTags take the place of Tags on the per-port services that have their own, by Consul name.
	PortTags map[string][]string `json:"portTags,omitempty"`
	// Meta lacks the external-* and rollcall-* keys, which the writer adds.
	Meta      map[string]string `json:"meta,omitempty"`
	Weight    uint32            `json:"weight,omitempty"`
	Instances []Instance        `json:"instances,omitempty"`

	// Waiting are the Service's pods whose readiness gate has not passed. They are read only with
	// Options.ReadinessGates.
	Waiting []WaitingPod `json:"waiting,omitempty"`

	// Imports is nil unless the Service imports, or has imported slices.
	Imports *ImportExplanation `json:"imports,omitempty"`

	// Consul is nil until Compare.
	Consul *Catalog `json:"consul,omitempty"`

	consulName string
}

const (
	verdictSynced      = "synced"
	verdictNoInstances = "no instances"
	verdictNotSynced   = "not synced"
	verdictRefused     = "refused"
	verdictMissing     = "not in Consul"
	verdictDiffers     = "differs from Consul"
	verdictUnknown     = "unknown"

	verdictImported     = "imported"
	verdictImportFaulty = "import needs attention"
)

// Instance is a Consul instance that a Service calls for.
type Instance struct {
	ConsulName string `json:"consulName"`
	Address    string `json:"address"`
	Port       uint32 `json:"port"`
	// Health is "passing" or "critical". In Consul it may also be "warning" or "unchecked".
	Health string `json:"health"`
	// Node is the Kubernetes node, and Target the object, as "Kind/name".
	Node   string `json:"node,omitempty"`
	Target string `json:"target,omitempty"`
	// HostnameTag is a tag that only this instance has. It is not set on instances that were read from Consul.
	HostnameTag string `json:"hostnameTag,omitempty"`
}

// Explain explains the Service "namespace/name", or else the Services that have the given Consul
// name. If there are none, it explains the Services that have that name in Kubernetes. It reads
// only what bears on those Services, and needs no writer.
func (w *Watcher) Explain(ctx context.Context, name string) ([]Explanation, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	candidates, err := w.mirror.LoadFor(ctx, name, func(service *corev1.Service) bool {
		return service.Name == name || translate.MayHaveName(w.config.Options, service, name) || isExportedAs(service, name)
	})
	if err != nil {
		return nil, err
	}
	var exact, renamed []Explanation
	for _, key := range candidates {
		if service, result := w.mirror.Translate(key); key == name || result.HasName(name) || isExportedAs(service, name) {
			exact = append(exact, explanationOf(key, result))
		} else if service.Name == name {
			renamed = append(renamed, explanationOf(key, result))
		}
	}
	if len(exact) == 0 {
		exact = renamed
	}
	if len(exact) == 0 {
		return nil, w.unreadError(name)
	}
	for i := range exact {
		if w.config.Options.ReadinessGates {
			exact[i] = w.explainWithGates(ctx, exact[i].Service)
		}
		exact[i].Conditions = w.mirror.Service(exact[i].Service).Status.Conditions
		exact[i].Imports = w.explainImports(exact[i].Service)
	}
	return exact, nil
}

func explanationOf(service string, result translate.Result) Explanation {
	e := Explanation{Service: service, Verdict: verdictNotSynced, Decisions: result.Decisions, Warnings: result.Warnings, consulName: result.ConsulName}
	if result.Update.GetRefusal() != nil {
		e.Verdict = verdictRefused
	} else if d := result.Update.GetDefinition(); d != nil {
		e.Verdict, e.Tags, e.Meta, e.Weight = verdictSynced, d.GetTags(), d.GetMeta(), max(d.GetWeight(), 1)
		e.PortTags = portTagsOf(d)
	}
	if result.WhyNone != "" {
		e.Verdict, e.Reason = verdictNoInstances, result.WhyNone
	}
	for _, endpoint := range result.Instances() {
		e.Instances = append(e.Instances, instanceOf(result.ConsulName, endpoint))
	}
	return e
}

func portTagsOf(d *rollcallv1.Definition) map[string][]string {
	if len(d.GetPortTags()) == 0 {
		return nil
	}
	byName := map[string][]string{}
	for port, tags := range d.GetPortTags() {
		byName[rules.PerPortName(d.GetConsulName(), port)] = tags.GetTags()
	}
	return byName
}

// tagsOf returns all tags that an instance should have.
func (e *Explanation) tagsOf(instance Instance) []string {
	tags, own := e.PortTags[instance.ConsulName]
	if !own {
		tags = e.Tags
	}
	return rules.WithTag(tags, instance.HostnameTag)
}

func instanceOf(consulName string, e *rollcallv1.Endpoint) Instance {
	instance := Instance{
		ConsulName: rules.PerPortName(consulName, e.GetPortName()), Address: e.GetAddress(), Port: e.GetPort(),
		Health: "critical", Node: e.GetNodeName(), Target: strings.Trim(e.GetRefKind()+"/"+e.GetRefName(), "/"),
		HostnameTag: e.GetHostnameTag(),
	}
	if e.GetReady() {
		instance.Health = "passing"
	}
	return instance
}
