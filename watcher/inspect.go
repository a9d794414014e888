package watcher

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/stream"
)

// Identity returns the ID and the UID under which the cluster syncs.
func (w *Watcher) Identity(ctx context.Context) (id, uid string, err error) {
	if uid, err = mirror.ClusterUID(ctx, w.config.Kubernetes); err != nil {
		return "", "", err
	}
	return w.config.hello(uid).GetClusterId(), uid, nil
}

// Explanation tells what becomes of one Service, and why.
type Explanation struct {
	// Service is "namespace/name".
	Service string
	// Update has the Service's definition and endpoints, or its refusal. It is nil
	// if the Service is not synced.
	Update *rollcallv1.ServiceUpdate
	// Decisions name the rule, annotation or flag behind each step, in order.
	Decisions []string
	Warnings  []string
}

// Explain reads the cluster once and explains the Service "namespace/name", or
// those that have a Consul name. If none has it, it explains the Services that
// are called so in Kubernetes. It needs no writer.
func (w *Watcher) Explain(ctx context.Context, name string) ([]Explanation, error) {
	if err := w.mirror.Load(ctx); err != nil {
		return nil, err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	var exact, renamed []Explanation
	for _, key := range w.mirror.Services() {
		service, result := w.mirror.Translate(key)
		explanation := Explanation{Service: key, Update: result.Update, Decisions: result.Trail, Warnings: result.Warnings}
		if key == name || result.HasName(name) {
			exact = append(exact, explanation)
		} else if service.Name == name {
			renamed = append(renamed, explanation)
		}
	}
	if len(exact) == 0 {
		return renamed, nil
	}
	return exact, nil
}

// Plan reads the cluster once and asks a writer what syncing it would do. The
// watcher's own warnings are among the rejections. Nothing is written anywhere.
func (w *Watcher) Plan(ctx context.Context, writer grpc.ClientConnInterface) (*rollcallv1.PlanResponse, error) {
	uid, err := mirror.ClusterUID(ctx, w.config.Kubernetes)
	if err != nil {
		return nil, err
	}
	if err := w.mirror.Load(ctx); err != nil {
		return nil, err
	}
	source := &loaded{Mirror: w.mirror}
	plan, err := stream.Plan(ctx, writer, w.config.hello(uid), source)
	if err != nil {
		return nil, err
	}
	plan.Rejections = append(plan.Rejections, source.warnings...)
	return plan, nil
}

// loaded is a source that never changes, and posts no Events.
type loaded struct {
	*mirror.Mirror
	warnings []*rollcallv1.Rejection
}

func (*loaded) Current() bool { return true }

func (l *loaded) Describe(key string) *rollcallv1.ServiceUpdate {
	_, result := l.Translate(key)
	for _, warning := range result.Warnings {
		l.warnings = append(l.warnings, &rollcallv1.Rejection{
			Service: key, Reason: rollcallv1.RejectionReason_REJECTION_REASON_PART_OMITTED, Message: warning,
		})
	}
	return result.Update
}
