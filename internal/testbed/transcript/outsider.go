package transcript

import (
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// register NAME ADDRESS id=ID [node=NAME] [consul-k8s] [tag=TAG]
func (w *world) register(c *command) {
	node := c.option("node", defaultNode)
	instance := model.Service{Name: c.word(), Address: c.word(), Port: port, ID: c.option("id", ""), Tags: []string{c.option("tag", syncTag)}}
	if instance.ID == "" {
		c.fail("id is missing")
	}
	if c.flag("consul-k8s") {
		instance.Meta = map[string]string{"external-source": "kubernetes", "external-k8s-ns": namespace}
	}
	if _, exists := w.consul.State().Nodes[node]; !exists {
		c.must(w.consul.Edit(model.Op{Node: &model.NodeOp{Verb: "set", Node: model.Node{Name: node, Address: "127.0.0.1"}}}))
	}
	c.must(w.consul.Edit(model.Op{Service: &model.ServiceOp{Verb: "set", Node: node, Service: instance}}))
}

// deregister NAME ADDRESS
func (w *world) deregister(c *command) {
	key, instance := w.findInstance(c)
	c.must(w.consul.Edit(model.Op{Service: &model.ServiceOp{Verb: "delete", Node: key.Node, Service: instance}}))
}

// edit NAME ADDRESS [tags=TAG,...] [check=STATUS] [unmark]
func (w *world) editInstance(c *command) {
	key, instance := w.findInstance(c)
	instance.Tags = strings.Split(c.option("tags", strings.Join(instance.Tags, ",")), ",")
	if c.flag("unmark") {
		instance.Meta = maps.Clone(instance.Meta)
		maps.DeleteFunc(instance.Meta, func(key, _ string) bool { return slices.Contains(markKeys, key) })
	}
	ops := []model.Op{{Service: &model.ServiceOp{Verb: "set", Node: key.Node, Service: instance}}}
	for _, check := range w.consul.State().ChecksOf(key) {
		check.Status = c.option("check", check.Status)
		ops = append(ops, model.Op{Check: &model.CheckOp{Verb: "set", Check: check}})
	}
	c.must(w.consul.Edit(ops...))
}

// delete-node NAME
func (w *world) deleteNode(c *command) {
	c.must(w.consul.Edit(model.Op{Node: &model.NodeOp{Verb: "delete", Node: model.Node{Name: c.word()}}}))
}

// end-sessions
func (w *world) endSessions(*command) {
	for _, id := range slices.Sorted(maps.Keys(w.consul.State().Sessions)) {
		w.consul.EndSession(id)
	}
}

func (w *world) findInstance(c *command) (model.Key, model.Service) {
	name, address, instances := c.word(), c.word(), w.consul.State().Services
	var found []model.Key
	for key, instance := range instances {
		if instance.Name == name && instance.Address == address {
			found = append(found, key)
		}
	}
	if len(found) != 1 {
		c.fail("%d instances of %s have the address %s", len(found), name, address)
	}
	return found[0], instances[found[0]]
}

// catalog
func (w *world) listCatalog(*command) {
	state := w.consul.State()
	var lines []string
	for key, instance := range state.Services {
		var statuses []string
		for _, check := range state.ChecksOf(key) {
			statuses = append(statuses, check.Status)
		}
		slices.Sort(statuses)
		lines = append(lines, join(storedName(key.Node, instance), join(statuses...), instanceFields(instance).changedFrom(usualFields)))
	}
	slices.Sort(lines)
	if len(lines) == 0 {
		lines = []string{"no instance"}
	}
	w.output.add(answered, "consul", "consul has", lines...)
}
