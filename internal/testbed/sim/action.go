package sim

import (
	"maps"
	"slices"
)

// action is what a step does. It takes all of its choices from the dice.
type action func(*world, *dice)

type actions map[string]action

func (a actions) names() []string { return slices.Sorted(maps.Keys(a)) }

func merged(sets ...actions) actions {
	all := actions{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func onCluster(do func(*cluster, *dice)) action {
	return func(w *world, d *dice) { do(pick(d, w.clusters...), d) }
}

func onWriter(do func(*site, *dice)) action {
	return func(w *world, d *dice) { do(pick(d, w.writers...), d) }
}

func onWatcher(do func(*post, *dice)) action {
	return onCluster(func(c *cluster, d *dice) { do(pick(d, c.watchers...), d) })
}

// onLinks acts on every connection of a cluster.
func onLinks(do func(*world, *link, *dice)) action {
	return onCluster(func(c *cluster, d *dice) {
		for _, p := range c.watchers {
			for _, l := range c.world.network.linksOf(p.process) {
				do(c.world, l, d)
			}
		}
	})
}
