package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// Each would change the meaning of a URL, a Consul filter, a log line or a terminal.
var awkwardNames = []string{
	`x" or Service != "`, "../../kv/rollcall?recurse&dc=other#", "a b%2F%s", "right\u202eleft", `back\slash`, "`id`;$(id)",
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const controls = "\x1b[2J\u009b\a\r\nlevel=ERROR msg=forged\t"
	writer := w.writer("--log-level", "trace")
	rollcall := w.cli(writer.Address)
	w.connect(writer.Address, hello("bystander")).snapshot(service("web", "192.0.2.200")).awaitAck()
	before := w.catalog()
	events := w.start(nil, "events", "--writer", writer.Address)
	events.awaitLog("Watching")

	updates := []*rollcallv1.ServiceUpdate{{Service: "default/refused", State: &rollcallv1.ServiceUpdate_Refusal{Refusal: &rollcallv1.Refusal{Reason: controls}}}}
	for i, name := range append(awkwardNames, controls) {
		update := service(fmt.Sprint("s", i), fmt.Sprint("192.0.2.", i+1))
		update.GetDefinition().ConsulName = name
		update.GetDefinition().Tags = []string{"k8s", name, controls}
		update.GetDefinition().Meta = map[string]string{"note": controls, controls: "bad key"}
		updates = append(updates, update)
	}
	greeting := hello("a")
	greeting.Watcher = "pod\u202e"
	greeting.Lease = &rollcallv1.LeasePolicy{Ttl: durationpb.New(10 * patience)} // It sends no heartbeat during the many commands.
	s := w.connect(writer.Address, greeting).snapshot(updates...).awaitAck()

	for i, name := range awkwardNames {
		found := decoded[rollcallv1.ListInstancesResponse](t, rollcall("instances", "--service", name, "-o", "json")).GetInstances()
		if len(found) != 1 || found[0].GetConsulName() != name || found[0].GetService() != fmt.Sprint("default/s", i) ||
			found[0].GetMeta()["note"] != controls || found[0].GetTags()[2] != controls {
			t.Errorf("%q came back as %v", name, found)
		}
	}
	printed := map[string]string{}
	for _, command := range []string{"status", "status a", "status a -o json", "instances", "instances -o json"} {
		r := rollcall(strings.Fields(command)...)
		if r.stdout == "" {
			t.Errorf("%s printed nothing to judge: %+v", command, r)
		}
		printed[command] = r.stdout + r.stderr
	}

	conn := w.dial(writer.Address)
	for _, text := range []string{"../bystander", "a/../bystander", "a?recurse", controls} {
		for name, call := range callsOn(w, conn, text) {
			if code := status.Code(call()); code != codes.InvalidArgument && code != codes.NotFound {
				t.Errorf("%s on cluster %q gave %v", name, text, code)
			}
		}
		onNode := hello("b")
		onNode.NodeName = text
		if end := w.open(conn, onNode).awaitEnd(); end.Code() != codes.InvalidArgument {
			t.Errorf("node %q gave %v", text, end)
		}
	}

	s.leave()
	printed["purge --dry-run"] = rollcall("purge", "a", "--dry-run", "--wait", "30s").exits(t, 0, `right\u202eleft`).stdout
	rollcall("purge", "a").exits(t, 0, fmt.Sprint(len(awkwardNames), " instances removed"))
	events.awaitLog("remove", `right\u202eleft`)
	printed["events"], printed["the writer"] = events.Log(), writer.Log()
	for source, text := range printed {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsGraphic(r) }) || strings.Contains(text, "\nlevel=ERROR") {
			t.Errorf("%s printed %q", source, text)
		}
	}
	w.expectUntouched(before)
	check(t, sameSet("keys", []string{"rollcall/clusters/bystander", "rollcall/nodes/k8s-sync-bystander"}, w.keys()))
}
