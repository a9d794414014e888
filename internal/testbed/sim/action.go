package sim

import (
	"maps"
	"slices"
)

// action is what a step does. It takes all of its choices from the given source.
type action func(*world, *random)

type actions map[string]action

func (a actions) names() []string { return slices.Sorted(maps.Keys(a)) }

func merged(sets ...actions) actions {
	all := actions{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func onCluster(do func(*cluster, *random)) action {
	return func(w *world, rng *random) { do(pick(rng, w.clusters...), rng) }
}

func onWriter(do func(*writerReplica, *random)) action {
	return func(w *world, rng *random) { do(pick(rng, w.writers...), rng) }
}

func onWatcher(do func(*watcherReplica, *random)) action {
	return onCluster(func(c *cluster, rng *random) { do(pick(rng, c.watchers...), rng) })
}

// onLinks acts on every connection of a cluster.
func onLinks(do func(*world, *link, *random)) action {
	return onCluster(func(c *cluster, rng *random) {
		for _, p := range c.watchers {
			for _, l := range c.world.network.linksOf(p.process) {
				do(c.world, l, rng)
			}
		}
	})
}
