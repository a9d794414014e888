package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/writer/connect"
)

func addresses(members []model.Member) (list []string) {
	for _, m := range members {
		text := fmt.Sprintf("%s/%s %s|%s:%d", m.Node.Name, m.Service.ID, m.Node.Address, m.Service.Address, m.Service.Port)
		for _, check := range m.Checks {
			text += " " + check.Status
		}
		list = append(list, text)
	}
	return list
}

func members(t *testing.T, s *subject, node string) {
	s.commit(t,
		serviceOp("set", node, model.Service{ID: "m1", Name: "member", Port: 1}),
		serviceOp("set", node, model.Service{ID: "m2", Name: "Member", Address: "192.0.2.1", Port: 2}),
		serviceOp("set", node, model.Service{ID: "m3", Name: "member-not"}),
		checkOp("set", model.Check{Node: node, ID: "a-node", Name: "node", Status: "warning"}),
		checkOp("set", model.Check{Node: node, ID: "b-m2", Name: "m2", Status: "critical", ServiceID: "m2", ServiceName: "Member"}))
	var got []model.Member
	s.query(t, "/v1/health/service/member", api.QueryOptions{}, &got)
	expect(t, "members in any case, with the node's checks", addresses(got),
		[]string{"members/m1 127.0.0.1|:1 warning", "members/m2 127.0.0.1|192.0.2.1:2 warning critical"})
	s.query(t, "/v1/health/service/no-member", api.QueryOptions{}, &got)
	expect(t, "members of an unknown name", len(got), 0)
	for status, want := range map[string]int{"warning": 0, "passing": 1} {
		s.commit(t, checkOp("set", model.Check{Node: node, ID: "a-node", Name: "node", Status: status}))
		passing, _, err := s.client.Health().Service("member", "", true, nil)
		expect(t, "asking for those that pass", err, nil)
		expect(t, "members that pass on a node that is "+status, len(passing), want)
	}

	var tags map[string][]string
	s.query(t, "/v1/catalog/services", api.QueryOptions{}, &tags)
	_, lower := tags["member"]
	_, upper := tags["Member"]
	expect(t, "the list has each spelling", lower && upper, true)
}

func criticalChecks(t *testing.T, s *subject, node string) {
	read := func(index uint64, wait time.Duration) (names []string, _ uint64) {
		var checks []model.Check
		next := s.query(t, "/v1/health/state/critical", api.QueryOptions{WaitIndex: index, WaitTime: wait}, &checks)
		for _, check := range checks {
			if check.Node == node {
				names = append(names, check.ServiceName)
			}
		}
		return names, next
	}
	check := webCheck(node)
	check.Status = "critical"
	s.commit(t, serviceOp("set", node, web), checkOp("set", check))
	names, index := read(0, 0)
	expect(t, "the critical check's service", names, []string{"web"})
	start := time.Now()
	_, same := read(index, 50*time.Millisecond)
	expect(t, "it waits and keeps its index", time.Since(start) >= 50*time.Millisecond && same == index, true)

	recovered := make(chan error)
	time.AfterFunc(20*time.Millisecond, func() {
		_, err := s.client.Raw().Write("/v1/txn", []model.Op{checkOp("set", webCheck(node))}, nil, nil)
		recovered <- err
	})
	names, next := read(index, time.Minute)
	must(t, <-recovered)
	expect(t, "a recovery wakes it", len(names) == 0 && next > index, true)
}

// reader sends requests with one token, and shows the headers of the answers.
type reader struct {
	transport      http.RoundTripper
	address, token string
}

func (r reader) ask(t *testing.T, method, path string, question, out any) (status int, header http.Header) {
	t.Helper()
	body, err := json.Marshal(question)
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), method, r.address+path, bytes.NewReader(body))
	must(t, err)
	request.Header.Set("X-Consul-Token", r.token)
	response, err := r.transport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		must(t, json.NewDecoder(response.Body).Decode(out))
	}
	return response.StatusCode, response.Header
}

// guarded is a subject, with a way to read it with fewer rights.
type guarded struct {
	*subject
	readerWith func(hidden model.Hidden, rules string) reader
}

func guardedSubjects(t *testing.T, acl bool) map[string]guarded {
	d := consul.ForTest(t, consul.Options{ACL: acl})
	subjects := map[string]guarded{"real": {subjectOf(t, d), func(_ model.Hidden, rules string) reader {
		r := reader{transport: http.DefaultTransport, address: d.URL}
		if acl {
			var err error
			r.token, err = d.NewToken(rules)
			must(t, err)
		}
		return r
	}}}
	for _, version := range model.Versions {
		c := model.Start(model.Options{Version: version, ACL: acl})
		connection, err := connect.Through(c)
		must(t, err)
		subjects["model-"+version.String()] = guarded{&subject{client: connection.Client, version: version}, func(hidden model.Hidden, _ string) reader {
			c.Hide(hidden)
			return reader{transport: c, address: "http://model"}
		}}
	}
	return subjects
}

const (
	authorizePath  = "/v1/internal/acl/authorize"
	policyHeader   = "X-Consul-Default-ACL-Policy"
	filteredHeader = "X-Consul-Results-Filtered-By-ACLs"
)

func TestContractWithoutACLs(t *testing.T) {
	t.Parallel()
	for kind, s := range guardedSubjects(t, false) {
		t.Run(kind, func(t *testing.T) {
			r := s.readerWith(model.Hidden{}, "")
			status, _ := r.ask(t, http.MethodPost, authorizePath, []model.Right{{Resource: "node", Access: "read"}}, new(any))
			expect(t, "asking for rights", status, http.StatusUnauthorized)
			_, header := r.ask(t, http.MethodGet, "/v1/health/service/db", nil, new(any))
			expect(t, "the default policy", header.Get(policyHeader), since(s.subject, model.V1_16, "allow", ""))
		})
	}
}

// sight is what a token sees of db on the nodes one and two, and of web on one.
type sight struct {
	Members, Critical, NotPassing int
	// SeesOne is set if the list of nodes has the node one.
	SeesOne bool
	Names   []string
	// Rights are to read all nodes, all services, db and web.
	Rights []bool
	// Filtered are the reads whose header says so.
	Filtered []string
}

func (r reader) look(t *testing.T) (s sight) {
	var (
		members, critical, notPassing []any
		nodes                         []struct{ Node string }
		tags                          map[string][]string
	)
	for path, out := range map[string]any{"health/service/db": &members, "health/state/critical": &critical, "catalog/services": &tags} {
		if _, header := r.ask(t, http.MethodGet, "/v1/"+path, nil, out); header.Get(filteredHeader) == "true" {
			s.Filtered = append(s.Filtered, path)
		}
	}
	r.ask(t, http.MethodGet, "/v1/health/state/any?filter="+url.QueryEscape(`Status != "passing"`), nil, &notPassing)
	r.ask(t, http.MethodGet, "/v1/catalog/nodes", nil, &nodes)
	s.NotPassing, s.SeesOne = len(notPassing), slices.Contains(nodes, struct{ Node string }{"one"})
	slices.Sort(s.Filtered)
	delete(tags, "consul")
	s.Members, s.Critical, s.Names = len(members), len(critical), slices.Sorted(maps.Keys(tags))
	rights := []model.Right{{Resource: "node", Access: "read"}}
	for _, name := range []string{"", "db", "web"} {
		rights = append(rights, model.Right{Resource: "service", Segment: name, Access: "read"})
	}
	var decisions []model.Decision
	r.ask(t, http.MethodPost, authorizePath, rights, &decisions)
	for _, decision := range decisions {
		s.Rights = append(s.Rights, decision.Allow)
	}
	return s
}

func TestContractOfFilteredReads(t *testing.T) {
	t.Parallel()
	const allNodes, allServices = `node_prefix "" { policy = "read" } `, `service_prefix "" { policy = "read" } `
	both := []string{"db", "web"}
	for kind, s := range guardedSubjects(t, true) {
		for _, node := range []string{"one", "two"} {
			s.commit(t, nodeOp("set", model.Node{Name: node, Address: "127.0.0.1"}))
			s.commit(t, serviceOp("set", node, model.Service{ID: "db", Name: "db"}),
				checkOp("set", model.Check{Node: node, ID: "db", Name: "db", Status: "critical", ServiceID: "db", ServiceName: "db"}))
		}
		s.commit(t, serviceOp("set", "one", web))
		for name, test := range map[string]struct {
			hidden model.Hidden
			rules  string
			want   sight
		}{
			"nothing hidden": {model.Hidden{}, allNodes + allServices, sight{2, 2, 2, true, both, []bool{true, true, true, true}, nil}},
			"a node hidden": {
				model.Hidden{Nodes: []string{"one"}}, allServices + `node "two" { policy = "read" }`,
				sight{1, 1, 1, false, both, []bool{false, true, true, true}, []string{"health/service/db", "health/state/critical"}},
			},
			"a service hidden": {
				model.Hidden{Services: []string{"db"}}, allNodes + `service "web" { policy = "read" }`,
				sight{0, 0, 0, true, []string{"web"}, []bool{true, false, false, true}, []string{"catalog/services", "health/service/db", "health/state/critical"}},
			},
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				r := s.readerWith(test.hidden, test.rules)
				test.want.Filtered = since(s.subject, model.V1_16, test.want.Filtered, nil)
				expect(t, "what the token sees", r.look(t), test.want)
				_, header := r.ask(t, http.MethodGet, "/v1/health/service/db", nil, new(any))
				expect(t, "the default policy", header.Get(policyHeader), since(s.subject, model.V1_16, "deny", ""))
				status, _ := r.ask(t, http.MethodPost, authorizePath, []model.Decision{{Right: model.Right{Resource: "node", Access: "read"}}}, new(any))
				expect(t, "a question with an unknown field", status, http.StatusBadRequest)
			})
		}
	}
}
