package bench

import (
	"errors"
	"io"
	"testing"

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
