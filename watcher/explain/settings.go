package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher"
)

// takeSettings copies the running watcher's flags into the configuration, except those that the
// user gave. It returns a line that says where the flags came from. Before a handover, they are the old watcher's.
func (x *Explainer) takeSettings(live *liveCluster) (source string, err error) {
	cluster := cmp.Or(live.cluster, live.predecessor)
	settings, source := x.settingsFrom(cluster)
	x.Config.ClusterID = cmp.Or(cluster.GetId(), x.Config.ClusterID)
	x.takeNodes(cluster.GetSettings())
	if x.Config.Options, err = x.WithSettings(settings); err != nil {
		return "", fmt.Errorf("this rollcall cannot use a setting of the watcher: %w; override that flag, or use the watcher's version", err)
	}
	return source, nil
}

// takeNodes has a plan place instances where the running watcher does.
func (x *Explainer) takeNodes(running map[string]string) {
	if name := running["consul-node-name"]; name != "" && !x.Given("consul-node-name") {
		x.Config.NodeName = name
	}
	if capacity, err := strconv.ParseUint(running["node-capacity"], 10, 32); err == nil && !x.Given("node-capacity") {
		x.Config.NodeCapacity = uint32(capacity)
	}
}

// settingsFrom returns the running watcher's values of the selection and naming flags that
// the user left alone, and a line on where the flags came from. The cluster may be nil.
func (x Explainer) settingsFrom(cluster *rollcallv1.Cluster) (settings map[string]string, source string) {
	running := cluster.GetSettings()
	if len(running) == 0 {
		return nil, x.assumedFlags() + ", as the writer does not know the watcher's"
	}
	// The writer's answer sets only the options, and never --kubeconfig or the like.
	given, _ := x.Config.Options.Clean() // watcher.New reports a bad value.
	own, settings := watcher.Settings(given), maps.Clone(running)
	maps.DeleteFunc(settings, func(name, _ string) bool {
		_, isOption := own[name]
		return !isOption || x.Given(name)
	})
	source = "those of the watcher of cluster " + cluster.GetId()
	// In the watcher's pod every flag is given, with the watcher's own value.
	if differing := slices.DeleteFunc(x.givenOptions(), func(name string) bool { return own[name] == running[name] }); len(differing) > 0 {
		source += ", overridden by " + asFlags(differing)
	}
	return settings, source
}

func (x Explainer) assumedFlags() string {
	if given := x.givenOptions(); len(given) > 0 {
		return "assuming default flags apart from " + asFlags(given)
	}
	return "assuming default flags"
}

func (x Explainer) givenOptions() []string {
	names := slices.Sorted(maps.Keys(watcher.Settings(watcher.Options{})))
	return slices.DeleteFunc(names, func(name string) bool { return !x.Given(name) })
}

func asFlags(names []string) string { return "--" + strings.Join(names, ", --") }
