package consul

import (
	"log/slog"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	stackconsul "github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/writer/connect"
)

// The audit believes that a node is unchanged while its version is, so this asks a real server.
func TestAVersionShowsEveryEditOfANode(t *testing.T) {
	leader, err := stackconsul.ForTest(t, stackconsul.Options{}).Leader()
	fixture.Must(t, err)
	conn, err := connect.Open(slog.New(slog.DiscardHandler), connect.Options{Addresses: []string{leader.Address}})
	fixture.Must(t, err)
	defer conn.Close()
	ctx, client := t.Context(), New(conn, func(error) {})
	perNode, err := stackconsul.AtLeast(ctx, 1, 16)
	fixture.Must(t, err)

	version := func() (v Version) {
		v.Index, err = client.NodeIndex(ctx, "east")
		fixture.Must(t, err)
		v.Checks, err = client.ChecksHash(ctx, "east")
		fixture.Must(t, err)
		if whole, err := client.ReadNode(ctx, "east", ""); err != nil || whole.Node != nil && whole.Version != v {
			t.Fatalf("a whole read gives %v, %v; the cheap ones %v", whole.Version, err, v)
		}
		return v
	}
	set := func(node string, port int) Op {
		return Op{Service: &serviceOp{Verb: "set", Node: node, Service: Service{ID: "web-1", Name: "web", Port: port}}}
	}
	check := func(status string) Check {
		return Check{Node: "east", ID: "ready", Name: "ready", Status: status, ServiceID: "web-1", ServiceName: "web"}
	}
	fixture.Equal(t, "the index of a missing node", version().Index, 0)
	for _, step := range []struct {
		what          string
		op            Op
		index, checks bool
		failing       int
	}{
		{"a new node", CreateNode(Node{Name: "east", Address: "127.0.0.1"}), true, false, 0},
		{"a new instance", set("east", 80), true, false, 0},
		{"a new check", SetCheck(check("passing")), false, true, 0},
		{"an edit that spells the node otherwise", set("EAST", 81), true, false, 0},
		{"a warning", SetCheck(check("warning")), false, true, 1},
		{"another node", CreateNode(Node{Name: "west", Address: "127.0.0.1"}), false, false, 1},
		{"an instance there", set("west", 80), false, false, 1},
		{"a critical check", SetCheck(check("critical")), false, true, 1},
		{"a deleted check", DeleteCheck(check("")), false, true, 0},
		{"a deleted instance", Op{Service: &serviceOp{Verb: "delete", Node: "east", Service: Service{ID: "web-1", Name: "web"}}}, true, false, 0},
	} {
		before := version()
		_, err := client.Commit(ctx, NewTxn(step.op))
		fixture.Must(t, err)
		after, failing := version(), 0
		if moved := after.Index != before.Index; moved != step.index && (step.index || perNode) {
			t.Errorf("%s: the index went from %d to %d", step.what, before.Index, after.Index)
		}
		fixture.Equal(t, step.what+": the checks' hash moved", after.Checks != before.Checks, step.checks)
		fixture.Must(t, client.WalkFailingChecks(ctx, func(*Check) { failing++ }))
		fixture.Equal(t, step.what+": failing checks", failing, step.failing)
	}
}
