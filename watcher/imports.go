package watcher

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/imports"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// ImportExplanation tells what a Service gets from Consul.
type ImportExplanation struct {
	// Verdict is "imported", "import needs attention" or "unknown". Conclude sets it.
	Verdict string `json:"verdict"`
	// Decisions say what the annotations ask for.
	Decisions []string `json:"decisions,omitempty"`
	// Endpoints are those that the Service's imported slices have. Health is "ready" or
	// "not ready", and ends in ", on standby" while the Service's own endpoints serve. Target has
	// the host names that led to the address.
	Endpoints []Instance `json:"endpoints"`
	// Warnings say what is left out, and Problems why the slices may differ from Consul or carry no traffic.
	Warnings []string `json:"warnings,omitempty"`
	Problems []string `json:"problems,omitempty"`
	// Compared is set once CompareImports has heard from a writer.
	Compared bool `json:"compared"`

	// asked is false if the Service no longer imports, and only has imported slices left.
	asked bool
}

// explainImports returns nil for a Service that has nothing to do with this watcher's imports.
func (w *Watcher) explainImports(key string) *ImportExplanation {
	service, stored, _ := w.mirror.WithSlices(key)
	endpoints := imports.EndpointsIn(stored)
	asks := translate.Imports(service) && translate.FlagExcluding(w.config.Options, service.Namespace) == ""
	if !asks && len(endpoints) == 0 {
		return nil
	}
	request, err := imports.Parse(w.config.Options, service)
	e := &ImportExplanation{Decisions: request.Describe(), Endpoints: []Instance{}, asked: asks}
	if err != nil {
		e.Problems = []string{err.Error()}
	} else { // Some problems show with no answer from Consul.
		planner := imports.Planner{ClusterID: w.config.ClusterID, Options: w.config.Options}
		e.Problems = planner.Plan(imports.Input{Service: service, Slices: stored, Taken: func(string) bool { return false }}).Problems
	}
	for _, endpoint := range endpoints {
		health := "ready"
		if !endpoint.Ready {
			health = "not ready"
		}
		if endpoint.Standby {
			health += ", on standby"
		}
		e.Endpoints = append(e.Endpoints, Instance{
			ConsulName: endpoint.ConsulName, Address: endpoint.Address, Port: uint32(endpoint.Port), Health: health, Target: endpoint.Hosts,
		})
	}
	return e
}

// CompareImports adds to an explanation how the Service's imported slices differ from Consul. The
// explanation must come from this watcher's Explain, and the cluster from the writer.
func (w *Watcher) CompareImports(ctx context.Context, writer grpc.ClientConnInterface, cluster *rollcallv1.Cluster, e *Explanation) {
	if e.Imports == nil {
		return
	}
	if namespace := rules.NamespaceOf(e.Service); translate.FlagExcluding(w.config.Options, namespace) != "" {
		e.Imports.Problems = nil // Its slices may be another watcher's.
		return
	}
	if !w.config.Options.Import {
		e.Imports.Problems = append(e.Imports.Problems, "the watcher runs without --import")
		return
	}
	hello := &rollcallv1.ImportHello{ClusterId: cluster.GetId(), ClusterUid: cluster.GetUid(), Datacenter: w.config.Datacenter}
	preview, err := w.importer.Preview(ctx, writer, hello, e.Service)
	if err != nil {
		e.Imports.Problems = append(e.Imports.Problems, importsUnknown(err))
		return
	}
	e.Imports.Compared, e.Imports.Problems = true, nil
	for _, warning := range preview.Warnings {
		e.Imports.Warnings = append(e.Imports.Warnings, warning.GetMessage())
	}
	for _, problem := range preview.Problems {
		e.Imports.Problems = append(e.Imports.Problems, problem.GetMessage())
	}
	if len(preview.HostNames) > 0 {
		e.Imports.addReported(e.Service, cluster)
	}
	for _, change := range preview.Changes {
		verb := strings.ToLower(strings.TrimPrefix(change.GetKind().String(), "CHANGE_KIND_"))
		e.Imports.Problems = append(e.Imports.Problems, fmt.Sprintf("differs from Consul: the watcher has yet to %s the EndpointSlice %s", verb, change.GetObject()))
	}
}

// addReported adds the problems that the running watcher has with a Service. Only that watcher knows what its DNS says.
func (e *ImportExplanation) addReported(service string, cluster *rollcallv1.Cluster) {
	for _, problem := range cluster.GetStream().GetImports().GetProblems() {
		if problem.GetService() == service && !slices.Contains(e.Problems, problem.GetMessage()) {
			e.Problems = append(e.Problems, "the watcher says: "+problem.GetMessage())
		}
	}
}

func importsUnknown(cause error) string {
	return "what there is to import is unknown: " + status.Convert(cause).Message()
}

// planImports adds the imports to a plan.
func (w *Watcher) planImports(ctx context.Context, writer grpc.ClientConnInterface, hello *rollcallv1.Hello, plan *rollcallv1.PlanResponse) {
	preview, err := w.importer.Preview(ctx, writer, importHello(hello))
	if err != nil {
		plan.Warnings = append(plan.Warnings, importsUnknown(err))
		return
	}
	plan.ImportChanges = preview.Changes
	for _, warning := range preview.Warnings {
		plan.Rejections = append(plan.Rejections, &rollcallv1.Rejection{
			Service: warning.GetService(), Reason: rollcallv1.RejectionReason_REJECTION_REASON_PART_OMITTED, Message: warning.GetMessage(),
		})
	}
	for _, problem := range preview.Problems {
		plan.Warnings = append(plan.Warnings, strings.TrimPrefix(problem.GetService()+": "+problem.GetMessage(), ": "))
	}
}

func importHello(hello *rollcallv1.Hello) *rollcallv1.ImportHello {
	return &rollcallv1.ImportHello{ClusterId: hello.GetClusterId(), ClusterUid: hello.GetClusterUid(), Datacenter: hello.GetDatacenter()}
}
