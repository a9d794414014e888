package sim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollcall/rollcall/internal/testbed/sim/kube"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

const hideAction = "hide a part of the catalog"

var importFaults = actions{
	hideAction:                     func(w *world, rng *random) { w.hide(w.periodOf(time.Second+rng.faultDuration()), rng) },
	"mend the token during a read": (*world).mendDuringRead,
	"fail the reads of imports": onRequests(func(r request, rng *random) delivery {
		return when(r.isForImports() && !rng.oneIn(4), delivery{lost: true, status: pick(rng, 0, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError)})
	}),
	"slow down the reads of imports": onRequests(func(r request, rng *random) delivery {
		return when(r.isForImports(), pick(rng, delivery{requestDelay: rng.upTo(3 * time.Second)}, delivery{responseDelay: rng.upTo(3 * time.Second)}))
	}),
	"refuse writes to the API server": onWrites(func(_ kube.Request, rng *random) writeFate { return writeFate{lost: !rng.oneIn(3)} }),
	"refuse creations":                onWrites(refuseCreations),
	"apply writes after an error": onWrites(func(_ kube.Request, rng *random) writeFate {
		return writeFate{unanswered: rng.oneIn(2), delay: pick(rng, 0, rng.upTo(time.Second), rng.faultDuration())}
	}),
}

func (r request) isForImports() bool {
	return strings.HasPrefix(r.URL.Path, "/v1/health/s") || r.URL.Path == "/v1/internal/acl/authorize" ||
		r.URL.Path == "/v1/catalog/services" && !r.URL.Query().Has("node-meta")
}

// hideAgainAfter is longer than any read of a name. Nothing can tell a token that is
// broken, mended and broken again within one read from a token that was whole.
const hideAgainAfter = 30 * time.Second

// hide takes from the writers' token the right to read a VM's node, or a name.
func (w *world) hide(s period, rng *random) {
	imports := w.imports
	if !imports.ACL || imports.hidWithin(hideAgainAfter) || slices.ContainsFunc(w.writers, (*writerReplica).mayBeSlow) {
		return
	}
	hidden := pick(rng, model.Hidden{Nodes: []string{vmNode(rng.below(vmNodes))}}, model.Hidden{Services: []string{pick(rng, "db", "db", "cache")}})
	w.hideUntil(s, hidden)
}

// mayBeSlow reports whether one read could outlast the whole time for which something is hidden.
func (s *writerReplica) mayBeSlow() bool {
	_, ongoing := s.requestFault.get()
	return ongoing != nil
}

func (w *world) hideUntil(s period, hidden model.Hidden) {
	w.note("ACLs hide %+v", hidden)
	w.imports.hiddenUntil.Store(new(time.Now().Add(forever)))
	w.consul.Hide(hidden)
	w.running.Go(func() {
		<-s
		w.consul.Hide(model.Hidden{})
		w.imports.hiddenUntil.Store(new(time.Now()))
		w.note("ACLs hide nothing")
	})
}

// mendDuringRead has filtered answers arrive after the token is whole again.
func (w *world) mendDuringRead(rng *random) {
	hidden := w.periodOf(2 * sweepBound)
	w.hide(hidden, rng)
	for _, s := range w.writers {
		s.requestFault.set(hidden, func(r request, _ *random) delivery {
			return when(r.isForImports() && r.Method == http.MethodGet, delivery{responseDelay: 2 * sweepBound})
		})
	}
	w.edit(newVM(vmNames[0], rng)...)
	time.Sleep(2 * sweepBound)
}

func (i *importing) hidWithin(d time.Duration) bool {
	until := i.hiddenUntil.Load()
	return until != nil && time.Since(*until) <= d
}

// writeFate says what becomes of a write to the API server. The zero value is success.
type writeFate struct {
	// A lost write never arrives. An unanswered one fails at once, and arrives all the same.
	lost, unanswered bool
	delay            time.Duration
}

type writeFault func(kube.Request, *random) writeFate

func refuseCreations(r kube.Request, _ *random) writeFate { return writeFate{lost: r.Verb == "create"} }

func onWrites(decide writeFault) action {
	return onCluster(func(c *cluster, rng *random) {
		c.world.imports.writeFaults[c.id].set(c.world.periodOf(rng.faultDuration()), decide)
	})
}

// writePath carries the writes of one watcher's process.
type writePath struct {
	watcher *watcherReplica
	process *process
	path    kube.Path
	started time.Time
}

var errWriteFailed = apierrors.NewInternalError(errors.New("etcdserver: request timed out"))

func (p writePath) carry(ctx context.Context, request kube.Request) error {
	c, w := p.watcher.cluster, p.watcher.world
	w.imports.oracle.Sends()
	if holder := c.api.LeaseHolder(); holder != "" && !strings.HasPrefix(holder, p.process.name+"_") {
		w.violated(oracle.OneAuthor, p.process.name+" writes while another watcher holds the Lease")
	}
	if err := p.path(ctx, request.Verb, request.Resource+"/"+request.Name); err != nil {
		return err
	}
	var fate writeFate
	rng := w.randomFor(p.process.name, request.Verb, request.Name)
	if decide, s := w.imports.writeFaults[c.id].get(); s != nil {
		fate = decide(request, rng)
	}
	if fate.lost {
		return errWriteFailed
	}
	result, healed := make(chan error, 1), w.untilHealed()
	w.running.Go(func() {
		travel(fate.delay, healed, rng)
		result <- p.apply(request)
	})
	if fate.unanswered {
		return errWriteFailed
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p writePath) apply(request kube.Request) error {
	w := p.watcher.world
	err := request.Apply(func(write kube.Write) {
		w.note("%s: %s %s %v", p.process.name, request.Verb, request.Name, writeText(write))
		w.imports.oracle.Wrote(p.watcher.cluster.id, p.started, write)
	})
	if err != nil {
		w.note("%s cannot %s %s: %v", p.process.name, request.Verb, request.Name, err)
	}
	return err
}

// writeText describes what a slice has after a write.
type writeText kube.Write

func (w writeText) String() string {
	slice, ok := w.New.(*discoveryv1.EndpointSlice)
	if !ok {
		return ""
	}
	text := fmt.Sprint(*slice.Ports[0].Name, ":", *slice.Ports[0].Port, " ", slice.Annotations)
	for _, e := range slice.Endpoints {
		text += fmt.Sprint(" ", e.Addresses, *e.Conditions.Ready)
	}
	return text
}
