package bench

import (
	"context"
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

var (
	peer     = flag.String("peer", "", "absolute `path` of consul-k8s's control-plane binary, for Peer to run beside rollcall")
	peerTime = flag.Duration("peer-time", 90*time.Second, "how long Peer waits for a cold start or a change")
)

// peerPeriod is consul-k8s's default time between its writes of everything.
const peerPeriod = 30 * time.Second

// outcome is the time that bounded work took, or was given.
type outcome struct {
	took     time.Duration
	finished bool
}

func (o outcome) String() string {
	if !o.finished {
		return fmt.Sprintf("not finished after %.0f s", o.took.Seconds())
	}
	return short(o.took)
}

// syncer is a sync-catalog process with a Consul of its own. It is judged only by what Consul shows.
type syncer struct {
	name    string
	consul  *datacenter
	process *stack.Process

	cold, change outcome
	// written and raftEntries are those of the cold start.
	written     int
	raftEntries uint64
}

// startSyncer returns when all instances are in Consul, or the time is up.
func startSyncer(b *testing.B, name, path string, c *cluster) *syncer {
	s := &syncer{name: name, consul: newDatacenter(b)}
	host, port, err := net.SplitHostPort(s.consul.Address)
	check(b, err)
	args := []string{
		"sync-catalog", "-addresses=" + host, "-http-port=" + port, "-grpc-port=" + strconv.Itoa(s.consul.GRPCPort), "-kubeconfig=" + c.Kubeconfig,
		"-allow-k8s-namespace=" + namespace, "-to-k8s=false", "-listen=" + stack.Address(), "-metrics-port=" + takenPort(b),
	}
	before, start := s.consul.raftIndex(), time.Now()
	s.process, err = stack.Start(stack.Command{Path: path, Args: args, LogFile: filepath.Join(s.consul.dir, name+".log")})
	check(b, err)
	b.Cleanup(s.process.Kill)
	for s.written < c.instances && time.Since(start) < *peerTime {
		time.Sleep(20 * time.Millisecond)
		if !s.process.Running() {
			b.Fatalf("%s has exited:\n%s", name, s.process.Tail())
		}
		s.written = s.consul.usage()
	}
	s.cold, s.raftEntries = outcome{time.Since(start), s.written == c.instances}, s.consul.raftIndex()-before
	if !s.cold.finished {
		b.Logf("the log of %s:\n%s", name, s.process.Tail())
	}
	return s
}

// takenPort keeps consul-k8s on loopback. It would serve its metrics on every interface, and goes on without if their port is taken.
func takenPort(b *testing.B) string {
	port := stack.Port()
	listener, err := net.Listen("tcp", stack.Loopback(port))
	check(b, err)
	b.Cleanup(func() { listener.Close() })
	return strconv.Itoa(port)
}

// usage is Consul's own count of instances, which is cheap enough to poll.
func (d *datacenter) usage() int {
	usage, _, err := d.Client.Operator().Usage(nil)
	check(d.b, err)
	return usage.Usage["dc1"].BillableServiceInstances
}

// awaitFailure blocks until a service has a critical check, or the time is up.
func (d *datacenter) awaitFailure(ctx context.Context, service string) (seen bool, err error) {
	for options := new(api.QueryOptions).WithContext(ctx); ; {
		checks, meta, err := d.Client.Health().Checks(service, options)
		if ctx.Err() != nil {
			return false, nil
		}
		if err != nil || checks.AggregatedStatus() == api.HealthCritical {
			return err == nil, err
		}
		options.WaitIndex = meta.LastIndex
	}
}

// timeChanges makes a pod unready in each of several Services, spread evenly over consul-k8s's
// period. Every syncer sees the same changes, and gets its median.
func timeChanges(b *testing.B, c *cluster, syncers []*syncer) {
	const changes = 9
	var readers errgroup.Group
	ended, seen := make([][changes]time.Time, len(syncers)), make([][changes]bool, len(syncers))
	var sent [changes]time.Time
	for n := range changes {
		ctx, cancel := context.WithTimeout(b.Context(), *peerTime)
		b.Cleanup(cancel)
		for i, s := range syncers {
			readers.Go(func() (err error) {
				seen[i][n], err = s.consul.awaitFailure(ctx, serviceName(n))
				ended[i][n] = time.Now()
				return err
			})
		}
		time.Sleep(rest)
		flip(b, c, slice(serviceName(n), n*perService, perService))
		sent[n] = time.Now()
		b.Cleanup(func() { check(b, c.update(context.Background(), slice(serviceName(n), n*perService, perService))) })
		time.Sleep(peerPeriod / changes)
	}
	check(b, readers.Wait())
	for i, s := range syncers {
		var delays samples
		for n := range changes {
			delays.add(ended[i][n].Sub(sent[n]))
		}
		s.change = outcome{delays.median(), true}
		if slices.Contains(seen[i][:], false) {
			s.change = outcome{*peerTime, false}
		}
	}
}

// comparison has a column for each syncer.
type comparison struct {
	*table
	syncers []*syncer
}

func (c comparison) row(work string, figure func(*syncer) string) {
	cells := []string{work}
	for _, s := range c.syncers {
		cells = append(cells, figure(s))
	}
	c.add(cells...)
}

func (c comparison) coldStarts(instances int) {
	work := sprintf("Cold start, %d instances on one node", instances)
	c.row(work, func(s *syncer) string {
		if !s.cold.finished {
			return sprintf("%s, with %d written", s.cold, s.written)
		}
		return s.cold.String()
	})
	c.row("Its Raft entries", func(s *syncer) string { return sprintf("%d", s.raftEntries) })
	c.plot(work, func(s *syncer) outcome { return s.cold })
}

func (c comparison) plot(work string, figure func(*syncer) outcome) {
	for _, s := range c.syncers {
		plot(work, bar{Label: s.name, Took: figure(s).took, Caption: figure(s).String()})
	}
}

func (c comparison) idle() {
	before := map[*syncer]uint64{}
	for _, s := range c.syncers {
		before[s] = s.consul.raftIndex()
	}
	time.Sleep(2 * peerPeriod) // consul-k8s rests for a whole period after each pass, so one period can miss them.
	c.row("Raft entries in an idle minute", func(s *syncer) string { return sprintf("%d", s.consul.raftIndex()-before[s]) })
}

// BenchmarkPeer gives rollcall sync-catalog and consul-k8s the same arguments and the same cluster.
func BenchmarkPeer(b *testing.B) {
	if *peer == "" {
		b.Skip("-peer names no binary")
	}
	recent, err := consul.AtLeast(b.Context(), 1, 15)
	check(b, err)
	if !recent {
		b.Fatal("-peer needs Consul 1.15 or later: name one in STACK_CONSUL")
	}
	own, err := binary()
	check(b, err)
	results := newTable("Work", "rollcall sync-catalog", "consul-k8s")
	for _, size := range []int{small, shrunk(medium)} {
		c := clusterOf(b, size)
		both := comparison{results, []*syncer{startSyncer(b, "rollcall sync-catalog", string(own), c), startSyncer(b, "consul-k8s", *peer, c)}}
		both.coldStarts(size)
		if size == small {
			timeChanges(b, c, both.syncers)
			const work = "One readiness change among 1,000 instances, median"
			both.row(work, func(s *syncer) string { return s.change.String() })
			both.plot(work, func(s *syncer) outcome { return s.change })
			both.idle()
		}
		both.row("Peak memory", func(s *syncer) string { return sprintf("%d MB", peakMB(b, s.process)) })
		for _, s := range both.syncers {
			s.process.Kill()
			s.consul.close()
		}
		if testing.Short() {
			return
		}
	}
}
