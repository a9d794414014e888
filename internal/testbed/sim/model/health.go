package model

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// Member is an instance with its node, and the checks of both.
type Member struct {
	Node    Node
	Service Service
	Checks  []Check
}

// Members returns the instances of a name in any case, ordered by node and ID.
func (s *State) Members(name string) []Member {
	checks := map[Key][]Check{}
	for _, check := range s.Checks {
		about := KeyOf(check.Node, check.ServiceID)
		if check.ServiceID == "" || strings.EqualFold(s.Services[about].Name, name) {
			checks[about] = append(checks[about], check)
		}
	}
	members := []Member{}
	for key, service := range s.Services {
		if strings.EqualFold(service.Name, name) {
			its := slices.Concat(checks[Key{Node: key.Node}], checks[key])
			slices.SortFunc(its, compareChecks)
			members = append(members, Member{s.Nodes[key.Node], service, its})
		}
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Node.Name, b.Node.Name), cmp.Compare(a.Service.ID, b.Service.ID))
	})
	return members
}

func compareChecks(a, b Check) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
}

// serversService has an instance for each server. Only readMembers shows it.
const serversService = "consul"

// readMembers has the index of whole tables, where Consul has one for each name.
func (c *Consul) readMembers(r *http.Request) answer {
	all := c.state.Members(r.PathValue("name"))
	if r.PathValue("name") == serversService {
		all = append(all, Member{Node: Node{Name: AgentNode}, Service: Service{ID: serversService, Name: serversService}})
	}
	shown := slices.DeleteFunc(all, func(m Member) bool {
		return hides(c.hidden.Nodes, m.Node.Name) || hides(c.hidden.Services, m.Service.Name)
	})
	tables, filtered := c.state.tables, len(shown) < len(all)
	if r.URL.Query().Has("passing") {
		shown = slices.DeleteFunc(shown, func(m Member) bool {
			return slices.ContainsFunc(m.Checks, func(check Check) bool { return check.Status != "passing" })
		})
	}
	return answer{index: max(tables.nodes, tables.services, tables.checks), header: c.aclHeader(filtered), body: shown}
}

func (c *Consul) readChecksInState(r *http.Request) answer {
	wanted := func(status string) bool { return status == r.PathValue("status") }
	if filter := r.URL.Query().Get("filter"); r.PathValue("status") == "any" && filter == `Status != "passing"` {
		wanted = func(status string) bool { return status != "passing" }
	} else if r.PathValue("status") == "any" || filter != "" {
		return notModelled(r)
	}
	checks, filtered := []Check{}, false
	for _, check := range c.state.Checks {
		switch {
		case !wanted(check.Status):
		case hides(c.hidden.Nodes, check.Node) || hides(c.hidden.Services, check.ServiceName):
			filtered = true
		default:
			checks = append(checks, check)
		}
	}
	slices.SortFunc(checks, compareChecks)
	return answer{index: c.state.tables.checks, header: c.aclHeader(filtered), body: checks}
}
