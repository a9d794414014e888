package bench

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
	"github.com/rollcall/rollcall/watcher/stream"
)

// importsEach is the number of names that an importing cluster imports.
const importsEach = 100

// timedCluster is a real API server with a real watcher.
type timedCluster struct {
	*cluster
	watcher *stack.Daemon
}

// churnFleet is rollcall, carrying a world's changes through two writers.
type churnFleet struct {
	*world
	*datacenter
	profiler     *profiler
	writers      [2]*deployment
	source, sink timedCluster
	// imported are the names that any cluster imports. The timed exporter has the first of them.
	imported []string
	slices   *importedSlices
	streams  []*view

	syncs syncCounter
	// importStreams counts the Import streams that the generated clusters have opened.
	importStreams atomic.Int64
	// leave ends the streams of the generated clusters.
	leave func()
}

// startChurnFleet returns when every generated cluster's snapshot is acked. Consul serves TLS,
// since only then can every imported name have a blocking read.
func startChurnFleet(b *testing.B) *churnFleet {
	d := newImportDeployment(b, overTLS)
	d.writerFlags = append(d.writerFlags, "--audit-interval", churnAudit.String())
	f := &churnFleet{world: newWorld(shrunk(*churnClusters)), datacenter: d.datacenter, profiler: d.profiler, writers: [2]*deployment{d, new(*d)}}
	b.Cleanup(f.writers[1].stop)
	for n := range min(max(shrunk(*churnImported), servicesEach), f.names) {
		f.imported = append(f.imported, serviceName(n))
	}
	f.source.cluster, f.sink.cluster = f.startTimedCluster(f.exporter, nil), f.startTimedCluster(f.importer, f.importsFrom(0))
	f.slices = f.sink.watchImports(b, f.newView(f.importer.id, f.importsFrom(0)))
	for _, w := range f.writers {
		w.startWriter()
	}

	// Both timed clusters begin on the first writer, so that its death is the worst case.
	f.writers[1].writer.Kill()
	f.source.watcher, f.sink.watcher = f.startWatcher(f.source.cluster, f.exporter), f.startWatcher(f.sink.cluster, f.importer, "--import")
	until(b, "the watchers are connected", func() bool {
		return strings.Contains(f.source.watcher.Log(), inSync) && strings.Contains(f.sink.watcher.Log(), importsThrough)
	})
	check(b, f.writers[1].writer.Restart())
	until(b, "the second writer is ready", func() bool {
		_, err := d.get(f.writers[1].writer, "/readyz")
		return err == nil
	})
	f.connectGenerated()
	return f
}

// importsFrom returns the names of one importing cluster.
func (f *churnFleet) importsFrom(first int) []string {
	return slices.Concat(f.imported[first:], f.imported[:first])[:min(importsEach, len(f.imported))]
}

func (f *churnFleet) startTimedCluster(m *member, imports []string) *cluster {
	c := startCluster(f.b)
	f.b.Cleanup(c.stop)
	check(f.b, inParallel(f.b, 8, servicesEach, func(ctx context.Context, n int) error {
		return c.Apply(ctx, namespace, kube.Service(m.names[n], kube.Headless), m.slice(n))
	}))
	check(f.b, inParallel(f.b, 8, len(imports), func(ctx context.Context, n int) error {
		return c.Apply(ctx, namespace, kube.Service(importService(imports[n]), kube.Headless, kube.Annotation("rollcall/import", imports[n])))
	}))
	return c
}

func (f *churnFleet) startWatcher(c *cluster, m *member, flags ...string) *stack.Daemon {
	watcher, err := f.writers[0].binary.Watcher(filepath.Join(f.dir, m.id+".log"), append(flags, "--pprof", "--kubeconfig", c.Kubeconfig,
		"--cluster-id", m.id, "--allow-k8s-namespace", namespace, "--writer", strings.Join(f.addressesFrom(0), ","))...)
	check(f.b, err)
	f.b.Cleanup(watcher.Kill)
	f.profiler.follow("watcher-"+m.id, watcher.HTTPAddress)
	return watcher
}

// addressesFrom lists both writers, in an order that alternates with n.
func (f *churnFleet) addressesFrom(n int) []string {
	return []string{f.writers[n%2].writer.Address, f.writers[(n+1)%2].writer.Address}
}

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

func (f *churnFleet) connectGenerated() {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(f.b.Context())
	f.leave = func() {
		cancel()
		running.Wait()
	}
	f.b.Cleanup(f.leave)
	for n, m := range f.generated {
		m.client = stream.New(stream.Config{
			Source: m, Writers: f.addressesFrom(n), OnDescribed: m.onDescribed,
			Logger: slog.New(slog.NewTextHandler(&f.syncs, nil)), DialOptions: []grpc.DialOption{plaintext},
		})
		running.Go(func() { m.client.Run(ctx, &rollcallv1.Hello{ClusterId: m.id, ClusterUid: "uid-" + m.id}) })
	}
	until(f.b, "every cluster is in sync", func() bool { return int(f.syncs.Load()) >= len(f.generated) })

	count := min(shrunk(importingClusters), len(f.generated))
	for n := 1; n < count; n++ {
		v := f.newView(f.generated[n*len(f.generated)/count].id, f.importsFrom(n*len(f.imported)/count))
		f.streams = append(f.streams, v)
		running.Go(func() {
			for turn := n; ctx.Err() == nil; turn++ {
				if err := f.importInto(ctx, v, f.addressesFrom(turn)[0]); ctx.Err() == nil && turn > n {
					f.b.Logf("a later Import stream of %s ended too: %v", v.cluster, err)
					backoff.Sleep(ctx, time.Second)
				}
			}
		})
	}
}

// importInto keeps a view up to date from one Import stream, and returns why that ended.
func (f *churnFleet) importInto(ctx context.Context, v *view, writer string) error {
	conn, err := grpc.NewClient(writer, plaintext)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := rollcallv1.NewImportServiceClient(conn).Import(ctx)
	if err != nil {
		return err
	}
	f.importStreams.Add(1)
	// If the stream has ended, Recv says why.
	_ = stream.Send(&rollcallv1.ImportRequest{Message: &rollcallv1.ImportRequest_Hello{Hello: &rollcallv1.ImportHello{ClusterId: v.cluster}}})
	_ = stream.Send(&rollcallv1.ImportRequest{Message: &rollcallv1.ImportRequest_Subscription{Subscription: &rollcallv1.Subscription{Add: v.names}}})
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if update := response.GetInstances(); update != nil {
			v.update(update)
		}
	}
}

// update takes in a message, which is never one of several parts for a name of this size.
func (v *view) update(update *rollcallv1.InstancesUpdate) {
	pods := map[string]pod{}
	for _, in := range update.GetInstances() {
		pods[in.GetKey().GetId()] = pod{in.GetAddress(), in.GetReady()}
	}
	if update.GetComplete() {
		v.replace(update.GetName(), pods)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	all := v.pods[update.GetName()]
	maps.Copy(all, pods)
	for _, key := range update.GetRemoved() {
		v.noteGone(all[key.GetId()])
		delete(all, key.GetId())
	}
}

// carry leaves a timed cluster's change to its watcher.
func (*churnFleet) carry(p place, _, _ pod) {
	if p.client != nil {
		p.client.Changed(namespace + "/" + p.name())
	}
}

func (f *churnFleet) backlog() (count int) {
	for _, m := range f.generated {
		count += m.unacked()
	}
	return count
}

func (f *churnFleet) views() []*view { return append([]*view{f.slices.view}, f.streams...) }

// What a watcher logs when a stream has opened.
const exportsThrough, importsThrough = "connected to the writer", "importing through the writer"

// writerOf returns the writer of a watcher's latest stream of a kind.
func (f *churnFleet) writerOf(c timedCluster, kind string) *deployment {
	lines := regexp.MustCompile(kind+".*").FindAllString(c.watcher.Log(), -1)
	if strings.Contains(lines[len(lines)-1], f.writers[0].writer.Address) {
		return f.writers[0]
	}
	return f.writers[1]
}

// counts are of what has happened in a time.
type counts struct{ nodeReads, nameReads, failed, reopened, leasesLost int }

// totals are the counts so far. A writer that dies takes its own with it.
type totals struct {
	ofWriters            map[*deployment]counts
	reopened, leasesLost int
}

func (f *churnFleet) totals() totals {
	// The writers share a log.
	t := totals{map[*deployment]counts{}, int(f.syncs.Load() + f.importStreams.Load()), f.writers[0].leasesLost()}
	for _, w := range f.writers {
		if w.writer.Running() {
			t.ofWriters[w] = counts{nodeReads: w.nodeReads(), nameReads: w.total(w.writer, "rollcall_writer_import_reads_total"), failed: w.failedRequests()}
		}
	}
	return t
}

func (t totals) since(earlier totals) counts {
	c := counts{reopened: t.reopened - earlier.reopened, leasesLost: t.leasesLost - earlier.leasesLost}
	for w, now := range t.ofWriters {
		was := earlier.ofWriters[w]
		c.nodeReads += now.nodeReads - was.nodeReads
		c.nameReads += now.nameReads - was.nameReads
		c.failed += now.failed - was.failed
	}
	return c
}

// stop leaves Consul and the API servers as they are.
func (f *churnFleet) stop() {
	f.leave()
	for _, daemon := range []*stack.Daemon{f.source.watcher, f.sink.watcher, f.writers[0].writer, f.writers[1].writer} {
		daemon.Kill()
	}
}

// meter returns a function that gives the percentage of a core since now of each kind of process.
// It leaves out those that do not run, and the one that is to be killed.
func (f *churnFleet) meter(doomed *stack.Process) func() string {
	kinds := [][]*stack.Process{
		{f.Process}, {f.writers[0].writer.Process, f.writers[1].writer.Process}, {f.source.watcher.Process, f.sink.watcher.Process},
		{f.source.Process, f.source.etcd.Process, f.sink.Process, f.sink.etcd.Process},
	}
	var meters []func() []float64
	for _, kind := range kinds {
		meters = append(meters, meter(f.b, slices.DeleteFunc(kind, func(p *stack.Process) bool { return p == doomed || !p.Running() })...))
	}
	start, own := time.Now(), ownCPUSeconds(f.b)
	return func() (text string) {
		for _, shares := range meters {
			sum := 0.0
			for _, share := range shares() {
				sum += share
			}
			text += fmt.Sprintf("%.0f; ", sum)
		}
		return text + fmt.Sprintf("%.0f", 100*(ownCPUSeconds(f.b)-own)/time.Since(start).Seconds())
	}
}

func ownCPUSeconds(b *testing.B) float64 {
	proc, err := procfs.Self()
	check(b, err)
	stat, err := proc.Stat()
	check(b, err)
	return stat.CPUTime()
}
