package model

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Datacenter is the name of the model's datacenter.
const Datacenter = "dc1"

func readDatacenters(*http.Request) answer { return answer{body: []string{Datacenter}} }

func readLeader(*http.Request) answer { return answer{body: `"192.0.2.1:8300"`} }

func (c *Consul) readPairs(r *http.Request) answer {
	wanted, recurse := r.PathValue("key"), r.URL.Query().Has("recurse")
	var pairs []Pair
	for _, key := range slices.Sorted(maps.Keys(c.state.Pairs)) {
		if key == wanted || recurse && strings.HasPrefix(key, wanted) {
			pairs = append(pairs, c.state.Pairs[key])
		}
	}
	// The whole table's index wakes a blocking query more often than Consul's
	// own would, which Consul allows.
	if pairs == nil {
		return answer{status: http.StatusNotFound, index: c.state.tables.pairs, body: ""}
	}
	return answer{index: c.state.tables.pairs, body: pairs}
}

// readNodeServices gives the index of the whole tables, as old servers do.
func (c *Consul) readNodeServices(r *http.Request) answer {
	passes, known := parseFilter(r)
	if !known {
		return notModelled(r)
	}
	var body struct {
		Node     *Node
		Services []Service
	}
	body.Node = c.state.findNode(r.PathValue("node"))
	if body.Node != nil {
		body.Services = slices.DeleteFunc(onNode(c.state.Services, body.Node.Name), func(s Service) bool {
			fields := map[string]string{"ID": s.ID, "Service": s.Name}
			for key, value := range s.Meta {
				fields[`Meta["`+key+`"]`] = value
			}
			return !passes(fields)
		})
	}
	return answer{index: max(c.state.tables.nodes, c.state.tables.services), body: body}
}

// findNode tries a name that no node has as the prefix of an ID.
func (s *State) findNode(name string) *Node {
	name = strings.ToLower(name)
	if node, exists := s.Nodes[name]; exists {
		return &node
	}
	var matches []Node
	for _, node := range s.Nodes {
		if len(name) >= 2 && strings.HasPrefix(node.ID, name) {
			matches = append(matches, node)
		}
	}
	if len(matches) != 1 {
		return nil
	}
	return &matches[0]
}

func (c *Consul) readNodeChecks(r *http.Request) answer {
	passes, known := parseFilter(r)
	if !known {
		return notModelled(r)
	}
	checks := slices.DeleteFunc(onNode(c.state.Checks, r.PathValue("node")), func(check Check) bool {
		return !passes(map[string]string{"CheckID": check.ID, "ServiceID": check.ServiceID})
	})
	return answer{index: c.state.tables.checks, body: checks}
}

func (c *Consul) readNodes(*http.Request) answer {
	nodes := []Node{}
	for _, name := range slices.Sorted(maps.Keys(c.state.Nodes)) {
		if !hides(c.hidden.Nodes, name) {
			nodes = append(nodes, c.state.Nodes[name])
		}
	}
	return answer{index: c.state.tables.nodes, header: c.aclHeader(len(nodes) < len(c.state.Nodes)), body: nodes}
}

func (c *Consul) readServiceTags(r *http.Request) answer {
	metaKey, metaValue, narrowed := strings.Cut(r.URL.Query().Get("node-meta"), ":")
	tags := map[string][]string{}
	for key, service := range c.state.Services {
		if !narrowed || c.state.Nodes[key.Node].Meta[metaKey] == metaValue {
			tags[service.Name] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(tags[service.Name], service.Tags))))
		}
	}
	index := c.state.tables.services
	if narrowed {
		index = max(index, c.state.tables.nodes)
	}
	all := len(tags)
	maps.DeleteFunc(tags, func(name string, _ []string) bool { return hides(c.hidden.Services, name) })
	return answer{index: index, header: c.aclHeader(len(tags) < all), body: tags}
}

func (c *Consul) readInstances(r *http.Request) answer {
	type placed struct {
		Node, ServiceID, ServiceAddress string
		ServiceTags                     []string
		ServiceMeta                     map[string]string
	}
	instances := []placed{}
	for _, node := range slices.Sorted(maps.Keys(c.state.Nodes)) {
		for _, service := range onNode(c.state.Services, node) {
			if strings.EqualFold(service.Name, r.PathValue("name")) {
				instances = append(instances, placed{c.state.Nodes[node].Name, service.ID, service.Address, service.Tags, service.Meta})
			}
		}
	}
	return answer{index: c.state.tables.services, body: instances}
}

// onNode returns a node's rows of a table, ordered by ID.
func onNode[Row any](table map[Key]Row, node string) []Row {
	node = strings.ToLower(node)
	var ids []string
	for key := range table {
		if key.Node == node {
			ids = append(ids, key.ID)
		}
	}
	slices.Sort(ids)
	rows := make([]Row, len(ids))
	for i, id := range ids {
		rows[i] = table[Key{node, id}]
	}
	return rows
}
