package bench

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"testing"

	"github.com/hashicorp/consul/api"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// BenchmarkDrain drains a cluster whose every name has another passing instance, so the
// guard reads all of them and passes.
func BenchmarkDrain(b *testing.B) {
	d := newDeployment(b)
	defer d.close()
	defer d.stop()
	d.start(clusterOf(b, medium))
	instances, admin := d.instances(), rollcallv1.NewAdminServiceClient(d.dial())
	var elsewhere []op
	for n := range medium / perService {
		elsewhere = append(elsewhere, op{"Service": op{"Verb": "set", "Node": "vm", "Service": op{"ID": serviceName(n), "Service": serviceName(n)}}})
	}
	d.createNodes([]string{"vm"})
	d.bare(1, elsewhere)

	var drain samples
	for range 5 {
		drain.add(timed(func() {
			call, err := admin.Drain(b.Context(), &rollcallv1.DrainRequest{ClusterId: clusterID, Reason: "benchmark"})
			check(b, err)
			expectChanges(b, medium, call.Recv)
		}))
		call, err := admin.Undrain(b.Context(), &rollcallv1.UndrainRequest{ClusterId: clusterID})
		check(b, err)
		expectChanges(b, medium, call.Recv)
	}

	d.stop()
	bare := byWidth{}
	for range 2 {
		for _, width := range widths[:3] {
			bare.add(width, d.bare(width, checksSetTo("critical", instances)))
			d.bare(4, checksSetTo("passing", instances))
		}
	}
	reportRatio("Drain of 10,000, its guard included", drain.median(), "bare check writes", bare.best(), 2)
}

var namesPerVM = flag.Int("names-per-vm", 20, "`number` of names on each VM in BenchmarkDrainDryRun")

// BenchmarkDrainDryRun runs the command for a cluster of 10,000 names, while different things serve those names.
func BenchmarkDrainDryRun(b *testing.B) {
	d := newDeployment(b)
	defer d.close()
	defer d.stop()
	names, f := shrunk(medium), d.startFleet()
	f.join(1, shape{instances: names, pods: 1})
	compare := func(work, want string, flags ...string) {
		var command, bare samples
		for range max(*runs, 5) {
			var printed []byte
			command.add(timed(func() {
				args := append([]string{"drain", f.clusters[0].id, "--dry-run", "--writer", d.writer.Address}, flags...)
				printed, _ = exec.CommandContext(b.Context(), string(d.binary), args...).CombinedOutput()
			}))
			if !bytes.Contains(printed, []byte(want)) {
				b.Fatalf("%s: want %q, got:\n%.2000s", work, want, printed)
			}
			bare.add(timed(func() {
				_, _, err := d.Client.Health().State(api.HealthAny, nil)
				check(b, err)
			}))
		}
		reportRatio(sprintf("`drain --dry-run` among %d names, %s", names, work), command.median(), "reading all checks", bare.median(), 2)
	}
	allDrained := fmt.Sprint(names, " instances set critical")

	d.phase("none")
	compare("none served elsewhere", fmt.Sprintf("and %d more", names-30))
	compare("the same with `--keep-last`", "no instance changed", "--keep-last")

	// The VMs go before the cluster comes, or the guard would not need the cluster's instances.
	d.phase("set-up")
	add, remove := servingVMs(names, *namesPerVM)
	d.bare(1, add)
	d.phase("vms")
	compare(sprintf("all served by %d VMs", names / *namesPerVM), allDrained)
	d.phase("set-up")
	d.bare(4, remove)

	f.join(1, shape{instances: names, pods: 1})
	d.phase("cluster")
	compare("all served by another cluster", allDrained)
	d.phase("one")
	compare("of one Service there", "1 instance set critical", "--service", qualified(0))
}

// servingVMs returns the operations that make, and that remove, nodes with a passing instance of each name.
func servingVMs(names, perVM int) (add, remove []op) {
	for n := range names {
		node, name := fmt.Sprint("vm-", n/perVM), serviceName(n)
		if n%perVM == 0 {
			add = append(add, op{"Node": op{"Verb": "set", "Node": op{"Node": node, "Address": "192.0.2.1"}}})
			remove = append(remove, op{"Node": op{"Verb": "delete", "Node": op{"Node": node}}})
		}
		add = append(add, op{"Service": op{"Verb": "set", "Node": node, "Service": op{"ID": name, "Service": name}}},
			op{"Check": op{"Verb": "set", "Check": op{"Node": node, "CheckID": name, "Name": "check", "Status": api.HealthPassing, "ServiceID": name, "ServiceName": name}}})
	}
	return add, remove
}

func checksSetTo(status string, instances []instance) (ops []op) {
	for _, in := range instances {
		in.Check.Status = status
		ops = append(ops, setCheck(in))
	}
	return ops
}

func expectChanges[Response interface{ GetProgress() *rollcallv1.Progress }](b *testing.B, want int, receive func() (Response, error)) {
	for got := 0; ; {
		response, err := receive()
		if errors.Is(err, io.EOF) && got != want {
			b.Fatalf("%d checks were written, not %d", got, want)
		}
		if errors.Is(err, io.EOF) {
			return
		}
		check(b, err)
		got += len(response.GetProgress().GetChanges())
	}
}
