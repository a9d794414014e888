package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// The values are few, so that clusters and Services collide in all but the mark.
var endpoints = rapid.Custom(func(t *rapid.T) *rollcallv1.Endpoint {
	return &rollcallv1.Endpoint{
		Address:  rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.2", "2001:db8::1"}).Draw(t, "address"),
		Port:     rapid.Uint32Range(80, 81).Draw(t, "port"),
		Ready:    rapid.Bool().Draw(t, "ready"),
		Kind:     rollcallv1.EndpointKind(rapid.Int32Range(0, 1).Draw(t, "kind")),
		NodeName: rapid.SampledFrom([]string{"n1", "n2"}).Draw(t, "node"),
		PortName: rapid.SampledFrom([]string{"", "", "http"}).Draw(t, "port name"),
	}
})

func drawCluster(t *rapid.T, cluster string) map[string]*desired.Service {
	want := map[string]*desired.Service{}
	for _, service := range []string{"a/b-c", "a-b/c", "a/web"} {
		if rapid.IntRange(0, 3).Draw(t, "presence") > 0 {
			want[service] = wantedAs(&catalog.Shared{
				Cluster: cluster, Service: service,
				Name:   rapid.SampledFrom([]string{"web", "web", "Web", "web-http"}).Draw(t, "name"),
				Tags:   rapid.SampledFrom([][]string{{"k8s"}, {"k8s", "v2"}, {"v2", "k8s"}}).Draw(t, "tags"),
				Meta:   rapid.SampledFrom([][]catalog.Pair{nil, {{Key: "team", Value: "shop"}}}).Draw(t, "meta"),
				Weight: rapid.IntRange(1, 2).Draw(t, "weight"),
			}, rapid.SliceOfNDistinct(endpoints, 0, 5, rules.IdentityOf).Draw(t, "endpoints")...)
		}
	}
	return want
}

// meddle edits a node as operators and other programs do.
func meddle(t *rapid.T, n *fakeNode) {
	for i, id := range slices.Sorted(maps.Keys(n.services)) {
		instance := n.services[id]
		switch rapid.IntRange(0, 12).Draw(t, "edit") {
		case 6:
			n.remove(id)
		case 7:
			delete(n.checks, id)
		case 8:
			instance.Tags, instance.Address = nil, "203.0.113.1"
			n.put(instance)
		case 9:
			instance.Name = "renamed"
			n.put(instance)
		case 10:
			instance.ID = fmt.Sprint("Copy-", i)
			n.put(instance)
		case 11:
			instance.Meta = maps.Clone(instance.Meta)
			delete(instance.Meta, catalog.MetaCluster)
			n.put(instance)
		case 12:
			instance.ID = strings.ToUpper(instance.ID)
			n.put(instance)
		}
	}
}

// divide describes a cluster's own instances, and returns all the others whole.
func (n *fakeNode) divide(cluster string) (own []string, foreign map[string]any) {
	foreign = map[string]any{}
	for id, instance := range n.services {
		if instance.Meta["rollcall-cluster"] != cluster {
			foreign[id] = []any{instance, n.checks[id]}
			continue
		}
		own = append(own, fmt.Sprint(instance.Meta["rollcall-service"], instance.Name, instance.Address, instance.Port, instance.Tags,
			instance.Meta["team"], instance.Meta["external-k8s-node-name"], instance.Weights.Passing, n.checks[id].Status == "passing"))
	}
	slices.Sort(own)
	return own, foreign
}

func describe(want map[string]*desired.Service) (own []string) {
	for service, s := range want {
		team := ""
		for _, pair := range s.Shared.Meta {
			team = pair.Value
		}
		for _, w := range s.Wanted {
			e := w.Endpoint
			own = append(own, fmt.Sprint(service, strings.TrimSuffix(s.Shared.Name+"-"+e.GetPortName(), "-"), e.GetAddress(), int(e.GetPort()),
				s.Shared.Tags, team, e.GetNodeName(), s.Shared.Weight, e.GetReady()))
		}
	}
	slices.Sort(own)
	return own
}

func TestAPlanGivesTheDesiredStateAndTouchesOnlyItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := newNode(t)
		n.put(consul.Service{ID: "by-hand", Name: "web", Tags: []string{"k8s"}, Address: "192.0.2.1", Port: 80})
		n.sync("west", drawCluster(t, "west"))
		want := drawCluster(t, ours)
		n.sync(ours, want)
		meddle(t, n)
		if rapid.Bool().Draw(t, "changed") {
			want = drawCluster(t, ours)
		}
		_, foreign := n.divide(ours)

		writes, removals := n.plan(ours, want)
		touched := map[string]bool{}
		for _, change := range slices.Concat(writes, removals) {
			id := catalog.Fold(change.Subject().ID)
			if foreign[id] != nil || touched[id] {
				t.Fatalf("%v of %s, which is foreign or in the plan twice", change.Kind, id)
			}
			touched[id] = true
		}
		n.apply(writes, removals)

		own, others := n.divide(ours)
		if diff := cmp.Diff(describe(want), own); diff != "" {
			t.Fatalf("own instances (-want +got):\n%s", diff)
		}
		if diff := cmp.Diff(foreign, others); diff != "" {
			t.Fatalf("foreign instances (-before +after):\n%s", diff)
		}
		if writes, removals := n.plan(ours, want); len(writes)+len(removals) > 0 {
			t.Fatalf("planning again gives %d writes and %d removals", len(writes), len(removals))
		}
	})
}

func TestAnInstanceWithTheSameKeyKeepsItsIDAndCreateIndex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := newNode(t)
		n.sync(ours, drawCluster(t, ours))
		before := map[string]consul.Service{}
		for _, instance := range n.services {
			before[instance.Meta[catalog.MetaKey]] = instance
		}
		n.sync(ours, drawCluster(t, ours))
		for _, now := range n.services {
			if was, existed := before[now.Meta[catalog.MetaKey]]; existed && (was.ID != now.ID || was.CreateIndex != now.CreateIndex) {
				t.Fatalf("%s, created at %d, became %s, created at %d", was.ID, was.CreateIndex, now.ID, now.CreateIndex)
			}
		}
	})
}

func TestBatchesKeepTheLimitsAndSplitNoChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		changes, _ := newNode(t).plan(ours, drawCluster(t, ours))
		limits := consul.Limits{Ops: rapid.IntRange(1, 9).Draw(t, "ops"), Bytes: rapid.IntRange(1, 4000).Draw(t, "bytes")}
		for left := len(changes); left > 0; left = len(changes) {
			var batch Batch
			batch, changes = Cut(consul.GuardKey("fence", 1), changes, limits, catalog.NewInventory())
			switch n := len(batch.Changes); {
			case n == 0 || n+len(changes) != left:
				t.Fatalf("%d changes became %d and %d", left, n, len(changes))
			case batch.Txn.Len() != 1+2*n:
				t.Fatalf("%d additions and a guard make %d operations", n, batch.Txn.Len())
			case n > 1 && !batch.Txn.AddWithin(limits):
				t.Fatalf("a batch of %d is past %+v", n, limits)
			}
		}
	})
}
