package cluster

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// preview also checks that nothing is written.
func preview(t *testing.T, dc *fixture.Consul, hello *rollcallv1.Hello, services ...*rollcallv1.ServiceUpdate) *Preview {
	env, inbox := newEnv(dc), desired.NewInbox(limits)
	sendSnapshot(t, inbox, 1, services...)
	snapshot, _ := inbox.Drain()
	rec, before := takeFence(t, env).Record, dc.Index()
	p, err := PreviewSnapshot(t.Context(), env, rec, hello, limits, func() (desired.Update, error) { return snapshot, nil })
	fixture.Must(t, err)
	fixture.Equal(t, "Raft index", dc.Index(), before)
	return p
}

// The values are few, so that one stream meets what another has left.
var (
	names     = rapid.SampledFrom([]string{"api", "db", "web"})
	addresses = rapid.SliceOfDistinct(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.2", "192.0.2.3"}), rapid.ID)
	nodes     = rapid.SampledFrom([]string{firstNode, "shared"})
)

func drawStream(t *rapid.T) (hello *rollcallv1.Hello, services []*rollcallv1.ServiceUpdate) {
	hello = fixture.Hello()
	hello.NodeName, hello.NodeCapacity = strings.TrimPrefix(nodes.Draw(t, "node"), firstNode), rapid.Uint32Range(0, 3).Draw(t, "capacity")
	if rapid.Bool().Draw(t, "adopts") {
		hello.Adoption = &rollcallv1.Adoption{SyncTag: "k8s"}
	}
	for _, name := range rapid.SliceOfDistinct(names, rapid.ID).Draw(t, "Services") {
		service := fixture.Service(name, addresses.Draw(t, "addresses")...)
		service.GetDefinition().ConsulName = rapid.SampledFrom([]string{name, name, "web", "consul"}).Draw(t, "name") // The last is refused.
		service.GetDefinition().Weight = rapid.Uint32Range(1, 2).Draw(t, "weight")
		for _, endpoint := range service.Endpoints {
			endpoint.Ready = rapid.Bool().Draw(t, "ready")
		}
		services = append(services, service)
	}
	return hello, services
}

func describe(changes []plan.Change) (described []*rollcallv1.Change) {
	plan.Sort(changes)
	for _, change := range changes {
		described = append(described, change.Proto("east"))
	}
	return described
}

// Nothing here waits, so it needs no fake clock.
func TestADryRunGivesTheChangesThatSyncCommits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dc := fixture.Start(t)
		for range 3 {
			for _, address := range addresses.Draw(r, "registered by consul-k8s") {
				dc.Register(nodes.Draw(r, "on"), fixture.Unmarked(names.Draw(r, "as"), "k8s", address))
			}
			hello, services := drawStream(r)
			foreseen := preview(t, dc, hello, services...)

			var committed []plan.Change
			env := newEnv(dc)
			env.Committed = func(_ string, changes []plan.Change) { committed = append(committed, changes...) }
			l, stop := startLoop(t, env, hello, services...)
			fixture.Is(t, stop(), context.Canceled)
			want := []any{describe(committed), l.Report.Rejections(), keptOf(l.Report.Status().Summary.Kept)}
			got := []any{describe(foreseen.Changes), foreseen.Rejections, keptOf(foreseen.Kept)}
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				r.Fatalf("changes, rejections and kept instances (-sync +dry run):\n%s", diff)
			}
		}
	})
}

func keptOf(rows keep.Rows) (kept []string) {
	for _, entry := range rows.Sorted() {
		kept = append(kept, fmt.Sprint(entry.Instance.Ref(), entry.Reason, entry.Evidence))
	}
	return kept
}
