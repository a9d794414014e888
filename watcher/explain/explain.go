// Package explain carries out `rollcall explain` and `rollcall plan`. It joins a watcher's
// account of the cluster with what a writer knows of it.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollcall/rollcall/internal/remote"
	"github.com/rollcall/rollcall/watcher"
)

// The errors of Explain that a caller may tell apart, with errors.Is.
var (
	ErrFlags         = errors.New("the flags are wrong")
	ErrNoService     = errors.New("there is no such Service")
	ErrConsulUnknown = errors.New("what Consul has is unknown")
)

// classified is an error that matches its class under errors.Is, but prints only its own text.
type classified struct {
	error
	class error
}

func (c classified) Is(target error) bool { return target == c.class }

// Explainer explains the Services of one cluster.
type Explainer struct {
	// Config has the user's flags. Its Registerer must be nil.
	Config watcher.Config
	// Server is the API server's address, for messages.
	Server string
	// Given reports whether the user gave a flag, which is named without dashes.
	Given func(flag string) bool
	// WithSettings returns the options with some flags set as watcher.Settings spells them.
	WithSettings func(settings map[string]string) (watcher.Options, error)
	// Writers is nil if no writer is to be asked.
	Writers *remote.Dialer
}

// Explain explains a Service by "namespace/name" or by its Consul name. It may return
// explanations together with ErrConsulUnknown.
func (x Explainer) Explain(ctx context.Context, name string) ([]watcher.Explanation, error) {
	explanations, err := x.explain(ctx, name)
	for i := range explanations {
		explanations[i].Conclude()
	}
	return explanations, err
}

func (x Explainer) explain(ctx context.Context, name string) ([]watcher.Explanation, error) {
	if x.Writers == nil {
		return x.withoutWriter(ctx, name, "; pass --writer for the watcher's, and for what Consul has")
	}
	live, err := x.findLiveCluster(ctx)
	if errors.Is(err, ErrConsulUnknown) {
		explanations, kubernetesErr := x.withoutWriter(ctx, name, ", as the writer did not answer")
		return explanations, cmp.Or(kubernetesErr, err)
	}
	if err != nil {
		return nil, err
	}
	source, err := x.takeSettings(live)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cleaned := strings.ToLower(strings.TrimSpace(name))
	live.readAhead(ctx, cleaned)
	w, explanations, err := x.fromKubernetes(ctx, name, source)
	if err != nil {
		return nil, live.withLeftInstances(ctx, cleaned, err)
	}
	live.addDetail(ctx)
	for i := range explanations {
		if err := live.compare(ctx, w, &explanations[i]); err != nil {
			return explanations, consulUnknown(err)
		}
	}
	return explanations, nil
}

// withoutWriter explains from Kubernetes alone. If the cluster may not be read, it tries the
// Service's namespace.
func (x Explainer) withoutWriter(ctx context.Context, name, why string) ([]watcher.Explanation, error) {
	_, explanations, err := x.fromKubernetes(ctx, name, x.assumedFlags()+why)
	if namespace, _, qualified := strings.Cut(name, "/"); qualified && apierrors.IsForbidden(err) && !x.Given("allow-k8s-namespace") {
		x.Config.Options.AllowNamespaces = []string{namespace}
		_, explanations, err = x.fromKubernetes(ctx, name, x.assumedFlags()+why)
	}
	for i := range explanations {
		explanations[i].Distrust()
	}
	return explanations, err
}

func consulUnknown(cause error) error { return fmt.Errorf("%w: %w", ErrConsulUnknown, cause) }

func (x Explainer) newWatcher() (*watcher.Watcher, error) {
	w, err := watcher.New(x.Config)
	if err != nil {
		return nil, classified{err, ErrFlags}
	}
	return w, nil
}

// fromKubernetes asks no writer. source says where the flags came from.
func (x Explainer) fromKubernetes(ctx context.Context, name, source string) (*watcher.Watcher, []watcher.Explanation, error) {
	w, err := x.newWatcher()
	if err != nil {
		return nil, nil, err
	}
	explanations, err := w.Explain(ctx, name)
	if err == nil && len(explanations) == 0 {
		err = classified{fmt.Errorf("the cluster at %s has no Service %q, and none gets that Consul name; check the name, and --kubeconfig (flags: %s)",
			x.Server, name, source), ErrNoService}
	}
	for i := range explanations {
		explanations[i].Flags = source
	}
	return w, explanations, err
}
