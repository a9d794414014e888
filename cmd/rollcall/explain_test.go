package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher"
)

// A flag that the settings lack would make explain sure of a wrong answer.
func TestTheSettingsHaveEveryOptionFlag(t *testing.T) {
	cmd := &cobra.Command{}
	addOptionFlags(cmd, &watcher.Options{})
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if diff := cmp.Diff(names, optionNames()); diff != "" {
		t.Errorf("(-flags +settings):\n%s", diff)
	}
}

func TestExplainTakesOnlyOptionsThatWereNotGiven(t *testing.T) {
	for _, running := range []watcher.Options{watcher.DefaultOptions(), {
		AllowNamespaces: []string{"shop", "bank"}, DenyNamespaces: []string{"lab"}, SourceNamespace: "shop", LoadBalancerEndpoints: true,
		NodePortSync: "InternalOnly", Ingress: true, IngressIPs: true, IPFamily: "ipv6", Tag: `a,"b"`, Prefix: "eu-", NamespaceSuffix: true,
		ExtraTags: []string{`a\`, `b\,"c",d`, "e"}, ExtraMeta: map[string]string{"owners": "a,b=c", "empty": ""}, DefaultWeight: 7,
	}} {
		cmd := &cobra.Command{}
		f := addWatcherFlags(cmd)
		if err := cmd.ParseFlags([]string{"--consul-service-prefix=us-"}); err != nil {
			t.Fatal(err)
		}
		settings := watcher.Settings(running)
		settings["kubeconfig"], settings["of-a-later-release"] = "elsewhere", "true"
		source, err := (&liveCluster{cluster: &rollcallv1.Cluster{Id: "eu", Settings: settings}}).adoptSettings(cmd.Flags(), f.cluster.Options)
		if err != nil || source != "those of the watcher of cluster eu, overridden by --consul-service-prefix" || f.cluster.kubeconfig != "" {
			t.Errorf("the source is %q, the kubeconfig %q and the error %v", source, f.cluster.kubeconfig, err)
		}
		running.Prefix, running.DefaultWeight = "us-", max(running.DefaultWeight, 1)
		if diff := cmp.Diff(running, f.cluster.Options, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestExplainCallsOnlyADifferingFlagAnOverride(t *testing.T) {
	cmd := &cobra.Command{}
	f := addWatcherFlags(cmd)
	if err := cmd.ParseFlags([]string{"--k8s-default-sync=true", "--allow-k8s-namespace= Shop", "--consul-k8s-tag=other"}); err != nil {
		t.Fatal(err)
	}
	running := watcher.DefaultOptions()
	running.AllowNamespaces = []string{"shop"}
	live := liveCluster{cluster: &rollcallv1.Cluster{Id: "eu", Settings: watcher.Settings(running)}}
	source, err := live.adoptSettings(cmd.Flags(), f.cluster.Options)
	if err != nil || source != "those of the watcher of cluster eu, overridden by --consul-k8s-tag" {
		t.Errorf("the source is %q, and the error %v", source, err)
	}
}
