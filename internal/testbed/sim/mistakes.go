package sim

import "time"

// mistakes are those of people and of cloud controllers, against which the hold, the
// address grace and the limit guard.
var mistakes = actions{
	"change the naming flags": onCluster(func(c *cluster, rng *random) {
		c.restart(pick(rng, terminate, (*process).kill), 0)
		if rng.oneIn(2) {
			c.Suffix = !c.Suffix
		} else {
			c.Prefix = pick(rng, "", "eu-", "us-")
		}
		c.announce()
	}),
	"outlast a hold without the API server": duringHold(func(c *cluster, rng *random) {
		c.cutOffAPI(c.world.periodOf(reapHold+rng.upTo(3*time.Second)), rng)
		setExisting(c.services, true)
		time.Sleep(reapHold)
	}),
	"outlast a hold, and lose more": duringHold(func(c *cluster, _ *random) {
		c.restart((*process).kill, reapHold)
		setExisting(c.services, false)
		time.Sleep(reapHold)
	}),
	"blank the load balancers": onCluster(func(c *cluster, rng *random) {
		blank := !c.services[0].blank || rng.oneIn(3)
		for _, s := range c.services {
			s.blank = blank
			s.publish()
		}
	}),
	"blank a node": onCluster(func(c *cluster, rng *random) {
		host := rng.below(hosts)
		c.blankHosts[host] = !c.blankHosts[host]
		c.announce()
		c.api.Nodes.Put(c.nodeObject(host))
	}),
	"lower the limit": onCluster(func(c *cluster, rng *random) {
		size := len(c.instances())
		c.setLimit(c.world.periodOf(rng.faultDuration()), 1+pick(rng, size/3, size-size/4, size, size+3))
	}),
}

// duringHold has a snapshot lose most Services, if the cluster has enough for a hold.
func duringHold(then func(*cluster, *random)) action {
	return func(w *world, rng *random) {
		for _, c := range w.clusters {
			if c.Services == manyServices {
				c.restart(terminate, 0)
				setExisting(c.services[2:], false)
				w.startIfDue()
				time.Sleep(3 * time.Second) // for an election
				then(c, rng)
				return
			}
		}
	}
}

func setExisting(services []*service, exists bool) {
	for _, s := range services {
		s.exists = exists
		s.publish()
	}
}

// setLimit ends the stream, since a limit is given at the hello.
func (c *cluster) setLimit(s period, instances int) {
	c.world.note("%s may have %d instances", c.id, instances)
	c.limit.set(s, instances)
	if t := c.stream.Load(); t != nil {
		t.closeCleanly()
	}
}
