package sim

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

const forever = 24 * time.Hour

var faults = merged(streamFaults, processFaults, kubernetesFaults, consulFaults, outsideEdits, orders)

var streamFaults = actions{
	"drop the connections": onLinks(func(_ *world, l *link, _ *dice) { l.client.close(); l.server.close() }),
	"stall a stream":       onLinks(func(w *world, l *link, d *dice) { l.stalled.shut(w.spell(d.span())) }),
	"blackhole a stream":   onLinks(func(w *world, l *link, _ *dice) { l.stalled.shut(w.untilHealed()) }),
	"close a stream cleanly": onCluster(func(c *cluster, d *dice) {
		if t := c.stream.Load(); t != nil {
			pick(d, closeCleanly, halfClose)(t)
		}
	}),
	"interrupt snapshots": onCluster(func(c *cluster, d *dice) {
		c.ambush.set(c.world.spell(d.span()), pick(d, closeCleanly, halfClose, dawdle))
		c.api.Services.Expire()
	}),
	"partition a watcher": onWatcher(func(p *post, d *dice) {
		s := p.world.spell(d.span())
		p.partitioned.shut(s)
		for _, l := range p.world.network.linksOf(p.process) {
			l.stalled.shut(s)
		}
	}),
}

var processFaults = actions{
	"kill a watcher":  onWatcher(func(p *post, d *dice) { p.crash(d) }),
	"kill a writer":   onWriter(func(s *site, d *dice) { s.crash(d) }),
	"stop a watcher":  onWatcher(func(p *post, d *dice) { p.end(terminate, pick(d, 0, d.span())) }),
	"stop a writer":   onWriter(func(s *site, d *dice) { s.end(terminate, pick(d, 0, d.span())) }),
	"pause a watcher": onWatcher(func(p *post, d *dice) { p.pause(d) }),
	"pause a writer":  onWriter(func(s *site, d *dice) { s.pause(d) }),
	"move to another node": onCluster(func(c *cluster, d *dice) {
		c.world.oracle.Moves(c.id)
		c.Node = pick(d, "", sharedNode, "other")
		c.restart(terminate, 0)
		if d.oneIn(3) {
			c.deleteRecord(d)
		}
	}),
}

// crash sometimes takes the machine along, so that no peer hears of it.
func (r *replica) crash(d *dice) {
	if d.oneIn(2) {
		for _, l := range r.world.network.linksOf(r.process) {
			l.stalled.shut(r.world.untilHealed())
		}
	}
	r.end((*process).kill, pick(d, 0, d.span()))
}

func (r *replica) pause(d *dice) {
	if span := d.span(); r.process != nil {
		r.world.note("%s pauses for %v", r.process.name, span)
		r.process.paused.shut(r.world.spell(span))
	}
}

var kubernetesFaults = actions{
	"fail calls to the API server": onWatcher(func(p *post, d *dice) { p.failing.set(p.world.spell(d.span()), pick(d, "", "list", "watch")) }),
	"delay calls to the API server": onWatcher(func(p *post, d *dice) {
		p.hanging.set(p.world.spell(d.span()), pick(d, "", "list", "event"))
	}),
	"restart a watcher into slow lists": onWatcher(func(p *post, d *dice) {
		pick(d, &p.hanging, &p.failing).set(p.world.spell(d.span()), "list")
		p.end(terminate, 0)
	}),
	"come back as the lease expires": onCluster((*cluster).cutItFine),
	"expire a watch":                 onCluster(func(c *cluster, d *dice) { pick(d, c.api.Services.Expire, c.api.Slices.Expire)() }),
	"empty a cluster unseen": onCluster(func(c *cluster, d *dice) {
		c.restart((*process).kill, 0)
		for _, s := range c.services[d.below(2):] {
			s.exists = !s.exists
			s.publish()
		}
	}),
}

// cutItFine keeps the API server away until just before or after the expiry.
func (c *cluster) cutItFine(d *dice) {
	w, away := c.world, make(chan struct{})
	defer close(away)
	for _, p := range c.watchers {
		p.hanging.set(away, "")
	}
	time.Sleep(2 * c.TTL)
	if since := oracle.RecordOf(w.consul.State(), c.id).StaleSince; !since.IsZero() {
		time.Sleep(time.Until(since.Add(c.ExpireAfter + latency - d.upTo(pick(d, 10*latency, time.Second)))))
	}
}

var consulFaults = actions{
	"cut off Consul": mishap(func(request, *dice) fate { return fate{lost: true} }),
	"freeze Consul":  mishap(func(request, *dice) fate { return fate{there: 30 * time.Second} }),
	"answer 429, 500 or 503": mishap(func(_ request, d *dice) fate {
		return when(d.oneIn(2), fate{lost: true, status: pick(d, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable)})
	}),
	"commit after the timeout": mishap(func(r request, d *dice) fate {
		return when(r.isTxn() && d.oneIn(2), fate{there: 10*time.Second + d.span()})
	}),
	"commit after an error": mishap(func(r request, d *dice) fate {
		return when(r.isTxn() && d.oneIn(2), fate{status: http.StatusInternalServerError, there: pick(d, 0, d.upTo(100*time.Millisecond), d.span())})
	}),
	"undo a change whose commit is late": onService((*service).overtake),
	"delay transactions": mishap(func(r request, d *dice) fate {
		return when(r.isTxn(), pick(d, fate{there: d.upTo(3 * time.Second)}, fate{back: d.span()}, fate{}))
	}),
	"slow down reads": mishap(func(r request, d *dice) fate {
		return when(r.isRead(), pick(d, fate{there: d.upTo(3 * time.Second)}, fate{back: d.upTo(3 * time.Second)}, fate{back: d.span()}, fate{}))
	}),
	"deny a name": onService(func(s *service, d *dice) {
		s.cluster.world.denied.set(s.cluster.world.spell(d.span()), pick(d, s.consulName(), "web"))
	}),
}

// overtake has a change fail, and commit only after it has been undone.
func (s *service) overtake(d *dice) {
	w, which := s.cluster.world, d.below(1000)
	for _, site := range w.writers {
		site.mishaps.set(w.spell(10*latency), func(r request) fate {
			return when(r.isTxn(), fate{status: http.StatusInternalServerError, there: 3 * promptly})
		})
	}
	for range 2 {
		s.flip(newDice(which, 0))
		time.Sleep(2 * promptly)
	}
}

func when(struck bool, f fate) fate {
	if struck {
		return f
	}
	return fate{}
}

// mishap strikes the requests of one writer, or of all.
func mishap(decide func(request, *dice) fate) action {
	return func(w *world, d *dice) {
		span := d.span()
		for _, s := range pick(d, w.writers, []*site{pick(d, w.writers...)}) {
			w.note("%s is struck for %v", s.name, span)
			s.mishaps.set(w.spell(span), func(r request) fate { return decide(r, d) })
		}
	}
}

// refuse is Consul's ACL.
func (w *world) refuse(op model.Op) error {
	name, s := w.denied.get()
	if s != nil && (op.Service != nil && strings.EqualFold(op.Service.Service.Name, name) || op.Check != nil && strings.EqualFold(op.Check.Check.ServiceName, name)) {
		return errors.New("Permission denied")
	}
	return nil
}
