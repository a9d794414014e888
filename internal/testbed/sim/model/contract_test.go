package model_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// TestContract runs every clause against a real server and every version of
// the model. Each clause has a node and a key of its own, both named like it.
func TestContract(t *testing.T) {
	t.Parallel()
	subjects := map[string]*subject{"real": realSubject(t)}
	for _, version := range model.Versions {
		subjects["model-"+version.String()] = modelSubject(t, version)
	}
	for kind, s := range subjects {
		for name, clause := range map[string]func(*testing.T, *subject, string){
			"limits": limits, "rollback": rollback, "fence": fence, "instance-cas": instanceCAS, "silent-failure": silentFailure,
			"names": names, "check-needs-name": checkNeedsName, "named-ports": namedPorts, "lookups": lookups,
			"blocking": blocking, "restore": restore, "identical-key": identicalKey, "misspelled-instance": misspelledInstance,
			"datacenters": datacenters, "members": members, "critical-checks": criticalChecks,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				s.commit(t, nodeOp("cas", model.Node{Name: name, Address: "127.0.0.1"}))
				clause(t, s, name)
			})
		}
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(model.Pair{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// since picks what to expect: now from a version on, and before in older ones.
func since[T any](s *subject, version model.Version, now, before T) T {
	if s.version >= version {
		return now
	}
	return before
}

func (o outcome) failed() (ops []int) {
	for _, failure := range o.Errors {
		ops = append(ops, failure.OpIndex)
	}
	return ops
}

var web = model.Service{ID: "web-1", Name: "web", Tags: []string{"k8s"}, Port: 80}

func webCheck(node string) model.Check {
	return model.Check{Node: node, ID: "ns/web-1", Name: "ready", Status: "passing", ServiceID: "web-1", ServiceName: "web"}
}

func limits(t *testing.T, s *subject, name string) {
	set := []model.Op{kvOp(model.KVOp{Verb: "set", Key: name})}
	expect(t, "the limit", s.version.MaxOps(), since(s, model.V1_16, 128, 64))
	s.commit(t, slices.Repeat(set, s.version.MaxOps())...)
	tooMany := s.try(t, slices.Repeat(set, s.version.MaxOps()+1)...)
	expect(t, "too many operations", tooMany.Status, http.StatusRequestEntityTooLarge)
	expect(t, "the reason is given", strings.Contains(tooMany.Text, "too many operations"), true)

	large := []model.Op{kvOp(model.KVOp{Verb: "set", Key: name, Value: make([]byte, 100<<10)})}
	s.commit(t, slices.Repeat(large, 3)...)
	expect(t, "too many bytes", s.try(t, slices.Repeat(large, 4)...).Status, http.StatusRequestEntityTooLarge)
	unknown := json.RawMessage(`[{"KV":{"Verb":"set","Key":"limits","Unknown":1}}]`)
	expect(t, "an unknown field", s.send(t, unknown).Status, http.StatusBadRequest)
}

func datacenters(t *testing.T, s *subject, _ string) {
	names, err := s.client.Catalog().Datacenters()
	must(t, err)
	expect(t, "the datacenters", names, []string{model.Datacenter})
}

func rollback(t *testing.T, s *subject, name string) {
	absent := kvOp(model.KVOp{Verb: "check-index", Key: name, Index: 1})
	ops := []model.Op{absent, serviceOp("cas", name, web), checkOp("set", webCheck(name)), absent}
	expect(t, "failed operations", s.try(t, ops...).failed(), []int{0, 3})
	expect(t, "instances", len(s.read(t, name).Services), 0)

	nameless := serviceOp("delete", name, model.Service{ID: "other"})
	expect(t, "an early failure hides the others", s.try(t, append(ops, nameless)...).failed(), []int{4})
}

func fence(t *testing.T, s *subject, key string) {
	first, second := s.openSession(t), s.openSession(t)
	lock := func(session string) model.Op { return kvOp(model.KVOp{Verb: "lock", Key: key, Session: session}) }
	guard := func() model.Op {
		return kvOp(model.KVOp{Verb: "check-index", Key: key, Index: s.pair(t, key).ModifyIndex})
	}
	s.commit(t, lock(first))
	expect(t, "locking a locked key", s.try(t, lock(second)).failed(), []int{0})

	old := guard()
	taken := s.writeKey(t, old, kvOp(model.KVOp{Verb: "delete", Key: key}), lock(second))
	expect(t, "the last result", taken.ModifyIndex, s.pair(t, key).ModifyIndex)
	expect(t, "the old guard", s.try(t, old).failed(), []int{0})

	current := guard()
	_, err := s.client.Session().Destroy(first, nil)
	must(t, err)
	s.commit(t, current)
	renewed, _, err := s.client.Session().Renew(second, nil)
	expect(t, "a live session renews", renewed != nil && err == nil, true)

	_, err = s.client.Session().Destroy(second, nil)
	must(t, err)
	expect(t, "the holder after its end", s.pair(t, key).Session, "")
	expect(t, "the guard after its holder's end", s.try(t, current).failed(), []int{0})
	expect(t, "locking for a dead session", s.try(t, lock(second)).failed(), []int{0})
	renewed, _, err = s.client.Session().Renew(second, nil)
	expect(t, "a dead session renews to nothing", renewed == nil && err == nil, true)
}

func instanceCAS(t *testing.T, s *subject, node string) {
	created := s.write(t, serviceOp("cas", node, web), checkOp("set", webCheck(node)))
	expect(t, "creating it again", s.try(t, serviceOp("cas", node, web)).failed(), []int{0})

	changed := web
	changed.Port, changed.ModifyIndex = 81, created.ModifyIndex
	updated := s.write(t, serviceOp("cas", node, changed))
	expect(t, "CreateIndex", updated.CreateIndex, created.CreateIndex)
	expect(t, "a stale update", s.try(t, serviceOp("cas", node, changed)).failed(), []int{0})
	expect(t, "a stale delete", s.try(t, serviceOp("delete-cas", node, changed)).failed(), []int{0})

	changed.ModifyIndex = updated.ModifyIndex
	expect(t, "results of a delete", len(s.commit(t, serviceOp("delete-cas", node, changed))), 0)
	expect(t, "checks after the delete", len(s.read(t, node).Checks), 0)
}

func silentFailure(t *testing.T, s *subject, node string) {
	want := since(s, model.V1_16, http.StatusConflict, http.StatusOK)
	expect(t, "a set without its node", s.try(t, serviceOp("set", "nowhere", web)).Status, want)
	expect(t, "an instance without its node", s.try(t, serviceOp("cas", "nowhere", web)).Status, want)
	bad := web
	bad.Meta = map[string]string{"a.b": ""}
	expect(t, "bad meta", s.try(t, serviceOp("cas", node, bad)).Status, want)
	expect(t, "bad meta with a check", s.try(t, serviceOp("cas", node, bad), checkOp("set", webCheck(node))).Status, http.StatusConflict)
	expect(t, "instances", len(s.read(t, node).Services), 0)
}

func names(t *testing.T, s *subject, node string) {
	want := since(s, model.V2, http.StatusConflict, http.StatusOK)
	s.commit(t, serviceOp("set", strings.ToUpper(node), web))
	expect(t, "a rename", s.try(t, serviceOp("set", node, model.Service{ID: "WEB-1", Name: "api"})).Status, want)
	expect(t, "instances", len(s.read(t, node).Services), 1)
	expect(t, "a delete by another spelling", s.try(t, serviceOp("delete", node, model.Service{ID: "web-1", Name: "Web"})).Status, want)
}

func checkNeedsName(t *testing.T, s *subject, node string) {
	check := webCheck(node)
	check.ServiceName = ""
	got := s.try(t, serviceOp("cas", node, web), checkOp("set", check))
	expect(t, "committed", got.Status == http.StatusOK, since(s, model.V2, false, true))
}

func misspelledInstance(t *testing.T, s *subject, node string) {
	check := webCheck(node)
	check.ServiceID = strings.ToUpper(check.ServiceID)
	s.commit(t, serviceOp("set", node, web), checkOp("set", check))
	got := s.try(t, kvOp(model.KVOp{Verb: "set", Key: node}), serviceOp("delete", node, web))
	expect(t, "a delete fails, as the first operation", got.failed(), since(s, model.V1_16, []int{0}, nil))

	s.commit(t, checkOp("delete", check))
	s.commit(t, serviceOp("delete", node, web))
	expect(t, "instances after a delete without the check", len(s.read(t, node).Services), 0)
}

func namedPorts(t *testing.T, s *subject, node string) {
	service := web
	service.Ports = []model.Port{{Name: "http", Port: 80, Default: true}}
	expect(t, "status", s.try(t, serviceOp("set", node, service)).Status, since(s, model.V2, http.StatusOK, http.StatusBadRequest))
	if s.version >= model.V2 {
		expect(t, "ports kept", len(only(t, "instances", s.read(t, node).Services).Ports), 0)
	}
}

func lookups(t *testing.T, s *subject, node string) {
	const id = "abcdef12-0000-0000-0000-000000000000"
	s.commit(t, nodeOp("set", model.Node{Name: node, ID: id, Address: "127.0.0.1"}),
		serviceOp("cas", node, model.Service{ID: "found-1", Name: "found", Tags: []string{"k8s"}}))
	expect(t, "a missing node", s.read(t, "missing").Node, nil)
	expect(t, "a node by its ID", s.node(t, id).Name, node)
	expect(t, "a node by its ID's prefix", s.node(t, id[:8]).Name, node)

	var checks []model.Check
	s.query(t, "/v1/health/node/"+s.agent, api.QueryOptions{Filter: `CheckID == "serfHealth"`}, &checks)
	expect(t, "checks of the agent", len(checks), 1)
	tags, _, err := s.client.Catalog().Services(nil)
	must(t, err)
	expect(t, "tags", tags["found"], []string{"k8s"})
	instances, _, err := s.client.Catalog().Service("found", "", nil)
	must(t, err)
	expect(t, "the instance's node", only(t, "instances", instances).Node, node)
}

func identicalKey(t *testing.T, s *subject, key string) {
	set := kvOp(model.KVOp{Verb: "set", Key: key, Value: []byte("same")})
	first, second := s.writeKey(t, set), s.writeKey(t, set)
	expect(t, "the stored index", s.pair(t, key).ModifyIndex, first.ModifyIndex)
	expect(t, "the result has the stored index", second.ModifyIndex == first.ModifyIndex, since(s, model.V1_16, true, false))
}

func blocking(t *testing.T, s *subject, prefix string) {
	list := func(index uint64, wait time.Duration) (int, uint64) {
		pairs, meta, err := s.client.KV().List(prefix+"/", &api.QueryOptions{WaitIndex: index, WaitTime: wait})
		must(t, err)
		return len(pairs), meta.LastIndex
	}
	s.commit(t, kvOp(model.KVOp{Verb: "set", Key: prefix + "/a"}))
	_, index := list(0, 0)
	start := time.Now()
	_, same := list(index, 50*time.Millisecond)
	expect(t, "it waits and keeps its index", time.Since(start) >= 50*time.Millisecond && same == index, true)

	deleted := make(chan error)
	time.AfterFunc(20*time.Millisecond, func() {
		_, err := s.client.Raw().Write("/v1/txn", []model.Op{kvOp(model.KVOp{Verb: "delete", Key: prefix + "/a"})}, nil, nil)
		deleted <- err
	})
	count, next := list(index, time.Minute)
	must(t, <-deleted)
	expect(t, "a delete wakes it", count == 0 && next > index, true)
}

func restore(t *testing.T, s *subject, name string) {
	session := s.openSession(t)
	s.commit(t, kvOp(model.KVOp{Verb: "lock", Key: name, Session: session}), serviceOp("cas", name, web))
	saved, savedNode, savedPair := s.read(t, name), s.node(t, name), s.pair(t, name)
	back, err := s.save()
	must(t, err)
	s.commit(t, kvOp(model.KVOp{Verb: "delete", Key: name}), serviceOp("delete", name, web))
	latest := s.probe(t)[0]

	must(t, back())
	expect(t, "the instances", s.read(t, name).Services, saved.Services)
	expect(t, "the node keeps its indexes", s.node(t, name).Indexes == savedNode.Indexes, since(s, model.V1_16, true, false))
	expect(t, "the key", s.pair(t, name), savedPair)
	expect(t, "the probe goes back", s.probe(t)[0] < latest, true)
	guard := kvOp(model.KVOp{Verb: "check-index", Key: name, Index: savedPair.ModifyIndex})
	written := s.writeKey(t, guard, kvOp(model.KVOp{Verb: "set", Key: name, Value: []byte("later")}))
	expect(t, "new indexes go on rising", written.ModifyIndex > latest, true)
}

// A real server would need half a minute to show this.
func TestSessionLastsTwiceItsTTL(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := modelSubject(t, model.V1_7)
		session := s.openSession(t)
		s.commit(t, kvOp(model.KVOp{Verb: "lock", Key: "key", Session: session}))
		time.Sleep(15 * time.Second)
		_, _, err := s.client.Session().Renew(session, nil)
		must(t, err)
		time.Sleep(19 * time.Second)
		expect(t, "the holder", s.pair(t, "key").Session, session)
		time.Sleep(2 * time.Second)
		expect(t, "the holder", s.pair(t, "key").Session, "")
	})
}
