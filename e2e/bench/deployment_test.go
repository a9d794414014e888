package bench

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack"
)

const (
	clusterID = "bench"
	patience  = 5 * time.Minute
	// inSync is what a watcher logs at the ack of a stream's first snapshot.
	inSync = "the catalog is in sync"
)

// binary is built as a release is, since the build's settings change its size and so its memory.
var binary = sync.OnceValues(func() (stack.Binary, error) {
	root, err := stack.Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", "bench")
	_, err = stack.Output(exec.CommandContext(context.Background(), "make", "-C", root, "install", "GOBIN="+dir))
	return stack.Binary(filepath.Join(dir, "rollcall")), err
})

// deployment is a writer and a watcher with default settings, and a Consul of their own.
type deployment struct {
	*datacenter
	profiler        *profiler
	writer, watcher *stack.Daemon
	binary          stack.Binary
	syncs           int
	writerFlags     []string
	// consulURL is where the writer finds Consul.
	consulURL string
}

// newDeployment starts only Consul.
func newDeployment(b *testing.B) *deployment { return newDeploymentOver(b, plainHTTP) }

func newDeploymentOver(b *testing.B, s scheme) *deployment {
	path, err := binary()
	check(b, err)
	d := &deployment{datacenter: newDatacenterOver(b, s), binary: path, profiler: newProfiler(b)}
	d.consulURL = d.URL
	b.Cleanup(d.stop)
	return d
}

func (d *deployment) startWriter() {
	d.writer = &stack.Daemon{Address: stack.Address(), HTTPAddress: stack.Address()}
	args := []string{"writer", "--pprof", "--consul-address", d.consulURL, "--listen", d.writer.Address, "--http-listen", d.writer.HTTPAddress}
	var err error
	d.writer.Process, err = d.binary.Start(filepath.Join(d.dir, "writer.log"), []string{"CONSUL_CACERT=" + d.CAFile}, append(args, d.writerFlags...)...)
	check(d.b, err)
	d.profiler.follow("writer", d.writer.HTTPAddress)
	d.profiler.followAt("consul", d.URL, d.http)
}

// start starts both services at once, and returns when the first snapshot is acked.
func (d *deployment) start(c *cluster, watcherFlags ...string) *deployment {
	d.startWriter()
	var err error
	d.watcher, err = d.binary.Watcher(filepath.Join(d.dir, "watcher.log"),
		append(watcherFlags, "--pprof", "--writer", d.writer.Address, "--kubeconfig", c.Kubeconfig, "--cluster-id", clusterID)...)
	check(d.b, err)
	d.profiler.follow("watcher", d.watcher.HTTPAddress)
	d.awaitSync()
	return d
}

// awaitSync waits for the ack of the next stream's snapshot. Reading the log takes
// less from the two cores than any request would.
func (d *deployment) awaitSync() {
	d.syncs++
	for start := time.Now(); strings.Count(d.watcher.Log(), inSync) < d.syncs; time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			d.b.Fatalf("not in sync:\n%s\n%s", d.watcher.Tail(), d.writer.Tail())
		}
	}
}

func (d *deployment) stop() {
	d.profiler.finish()
	for _, daemon := range []*stack.Daemon{d.watcher, d.writer} {
		if daemon != nil && daemon.Process != nil {
			daemon.Kill()
		}
	}
}

func (d *deployment) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient(d.writer.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(d.b, err)
	d.b.Cleanup(func() { conn.Close() })
	return conn
}

// commits returns a function that waits until the writer has committed a number of further changes.
func (d *deployment) commits() func(count int) {
	return d.commitsOf(&rollcallv1.WatchChangesRequest{})
}

// commitsOf is commits for some of the changes.
func (d *deployment) commitsOf(request *rollcallv1.WatchChangesRequest) func(count int) {
	ctx, cancel := context.WithTimeout(d.b.Context(), patience)
	d.b.Cleanup(cancel)
	changes, err := rollcallv1.NewInspectServiceClient(d.dial()).WatchChanges(ctx, request)
	check(d.b, err)
	_, err = changes.Header()
	check(d.b, err)
	return func(count int) {
		for range count {
			_, err := changes.Recv()
			check(d.b, err)
		}
	}
}

func (d *deployment) get(daemon *stack.Daemon, path string) (string, error) {
	return d.fetch("http://" + daemon.HTTPAddress + path)
}

func (d *deployment) metric(daemon *stack.Daemon, name string) []*dto.Metric {
	text, err := d.get(daemon, "/metrics")
	check(d.b, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	check(d.b, err)
	if families[name] == nil {
		d.b.Fatalf("there is no metric %s", name)
	}
	return families[name].GetMetric()
}

// histogram returns the sum and the count of a histogram's samples.
func (d *deployment) histogram(daemon *stack.Daemon, name string) (sum, count float64) {
	h := d.metric(daemon, name)[0].GetHistogram()
	return h.GetSampleSum(), float64(h.GetSampleCount())
}

// phase names the profiles that begin from now on.
func (d *deployment) phase(name string) { d.profiler.phase(name) }
