package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/console"
	"github.com/rollcall/rollcall/internal/remote"
	"github.com/rollcall/rollcall/watcher"
)

// liveCluster is the kubeconfig's cluster as a writer knows it.
type liveCluster struct {
	console console.Console
	// cluster is nil if the writer has no record of it.
	cluster  *rollcallv1.Cluster
	concerns []string
}

// writerError marks a failure to ask the writer. Kubernetes alone still explains much.
type writerError struct{ error }

func (f *watcherFlags) findLiveCluster(ctx context.Context) (*liveCluster, error) {
	config, writers, err := f.config(f.log.logger(), prometheus.NewRegistry())
	if err != nil {
		return nil, err
	}
	w, err := watcher.New(config)
	if err != nil {
		return nil, usageError(err)
	}
	id, uid, err := w.Identity(ctx)
	if err != nil {
		return nil, err
	}
	live := &liveCluster{console: console.Console{Writers: writers}}
	clusters, err := live.console.Clusters(ctx, "")
	if err != nil {
		return nil, writerError{err}
	}
	// Without an ID, the UID finds the one that the watcher was given.
	clusters = slices.DeleteFunc(clusters, func(c *rollcallv1.Cluster) bool {
		return c.GetId() != id && (config.ClusterID != "" || c.GetUid() != uid)
	})
	switch {
	case len(clusters) == 0:
		live.concerns = []string{fmt.Sprintf("the writer has no record of cluster %s; start its watcher, or check --cluster-id and --cluster-uid", id)}
	case len(clusters) > 1:
		return nil, usageError(fmt.Errorf("this cluster syncs as both %s and %s; choose one with --cluster-id", clusters[0].GetId(), clusters[1].GetId()))
	case clusters[0].GetUid() != uid && clusters[0].GetError() == "":
		live.concerns = []string{fmt.Sprintf("the ID %s belongs to another cluster, with UID %q; check --kubeconfig, --cluster-id and --cluster-uid", id, clusters[0].GetUid())}
	default:
		live.cluster, live.concerns = live.console.Detail(ctx, clusters[0])
	}
	return live, nil
}

// adoptSettings gives the running watcher's values to the selection and naming
// flags that the user left alone. It returns a line on where the flags came from.
func (l *liveCluster) adoptSettings(flags *pflag.FlagSet, given watcher.Options) (string, error) {
	settings := l.cluster.GetSettings()
	if len(settings) == 0 {
		return assumedFlags(flags) + ", as the writer does not know the watcher's", nil
	}
	source := "those of the watcher of cluster " + l.cluster.GetId()
	if differing := differingOptions(flags, given, settings); len(differing) > 0 {
		source += ", overridden by " + strings.Join(differing, ", ")
	}
	// The writer's answer sets only these, and never --kubeconfig or the like.
	for _, name := range optionNames() {
		value, known := settings[name]
		if !known || flags.Changed(name) {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return "", fmt.Errorf("this rollcall cannot use a setting of the watcher: %w; override that flag, or use the watcher's version", err)
		}
	}
	return source, nil
}

func assumedFlags(flags *pflag.FlagSet) string {
	if given := givenOptions(flags); len(given) > 0 {
		return "assuming default flags apart from " + strings.Join(given, ", ")
	}
	return "assuming default flags"
}

func optionNames() []string { return slices.Sorted(maps.Keys(watcher.Settings(watcher.Options{}))) }

func givenOptions(flags *pflag.FlagSet) (given []string) {
	for _, name := range optionNames() {
		if flags.Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given
}

// differingOptions leaves out the flags that were given with the watcher's own value,
// as all are in its pod.
func differingOptions(flags *pflag.FlagSet, given watcher.Options, running map[string]string) []string {
	given, _ = given.Clean() // watcher.New reports a bad value.
	own := watcher.Settings(given)
	return slices.DeleteFunc(givenOptions(flags), func(flag string) bool {
		name := strings.TrimPrefix(flag, "--")
		return own[name] == running[name]
	})
}

func (l *liveCluster) instancesOf(ctx context.Context, service string) ([]*rollcallv1.Instance, error) {
	if l.cluster == nil {
		return nil, nil
	}
	return l.console.InstancesOf(ctx, l.cluster.GetId(), service)
}

func (l *liveCluster) compare(ctx context.Context, w *watcher.Watcher, e *watcher.Explanation) error {
	stored, err := l.instancesOf(ctx, e.Service)
	if err != nil {
		return err
	}
	e.Compare(l.cluster, stored)
	e.Consul.Concerns = l.concerns
	if e.Imports == nil || l.cluster == nil {
		return nil
	}
	return l.console.Writers.Call(ctx, func(conn *remote.Conn) error {
		w.CompareImports(ctx, conn, l.cluster, e)
		return nil
	})
}

// withLeftInstances adds to a "no such Service" error that Consul has instances of
// that name all the same, as it does during a hold.
func (l *liveCluster) withLeftInstances(ctx context.Context, name string, err error) error {
	if exitCode(err) != exitNotFound {
		return err
	}
	switch stored, listErr := l.instancesOf(ctx, normalize(name)); {
	case listErr != nil:
		return fmt.Errorf("%w; what Consul has is unknown: %w", err, listErr)
	case len(stored) > 0:
		return fmt.Errorf("%w; Consul still has instances of it (%d), and `rollcall status %s` may say why", err, len(stored), l.cluster.GetId())
	}
	return err
}
