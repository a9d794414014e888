package model_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/writer/connect"
)

// subject is a Consul under test, real or modelled.
type subject struct {
	client  *api.Client
	version model.Version
	agent   string
	// save takes a snapshot, and returns the way back to it.
	save func() (restore func() error, err error)
}

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// only ends the test unless there is exactly one item.
func only[T any](t fataler, what string, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatal(fmt.Sprintf("%s: got %+v, want one", what, items))
	}
	return items[0]
}

func modelSubject(t fataler, version model.Version) *subject {
	c := model.Start(model.Options{Version: version})
	connection, err := connect.Through(c)
	must(t, err)
	return &subject{connection.Client, version, model.AgentNode, func() (func() error, error) {
		snapshot := c.State()
		return func() error { c.Restore(snapshot); return nil }, nil
	}}
}

func realSubject(t *testing.T) *subject { return subjectOf(t, consul.ForTest(t, consul.Options{})) }

// subjectOf expects a server to follow the rules of its release.
func subjectOf(t *testing.T, d *consul.Datacenter) *subject {
	var self struct{ Config struct{ Version string } }
	_, err := d.Client.Raw().Query("/v1/agent/self", &self, nil)
	must(t, err)
	var major, minor int
	_, err = fmt.Sscanf(self.Config.Version, "%d.%d", &major, &minor)
	must(t, err)
	version := model.VersionFor(major, minor)
	t.Logf("Consul %s is held to the rules of %s", self.Config.Version, version)
	return &subject{d.Client, version, d.Node, func() (func() error, error) {
		snapshot, err := d.SaveSnapshot()
		return func() error { return d.RestoreSnapshot(snapshot) }, err
	}}
}

// outcome is the answer to a transaction.
type outcome struct {
	Status  int
	Text    string `json:"-"`
	Results []model.Result
	Errors  []api.TxnError
}

func (s *subject) send(t fataler, body any) outcome {
	t.Helper()
	result := outcome{Status: http.StatusOK}
	_, err := s.client.Raw().Write("/v1/txn", body, &result, nil)
	if status, ok := errors.AsType[api.StatusError](err); ok {
		result.Status, result.Text, err = status.Code, status.Body, nil
		if status.Code == http.StatusConflict {
			err = json.Unmarshal([]byte(status.Body), &result)
		}
	}
	must(t, err)
	return result
}

func (s *subject) try(t fataler, ops ...model.Op) outcome {
	t.Helper()
	return s.send(t, ops)
}

func (s *subject) commit(t fataler, ops ...model.Op) []model.Result {
	t.Helper()
	result := s.send(t, ops)
	if result.Status != http.StatusOK {
		t.Fatal("the transaction failed: ", result.Text)
	}
	return result.Results
}

// write commits an instance's write and any operations after it, and returns
// the instance as the first result gives it.
func (s *subject) write(t fataler, ops ...model.Op) model.Service {
	t.Helper()
	results := s.commit(t, ops...)
	if len(results) == 0 || results[0].Service == nil {
		t.Fatal(fmt.Sprintf("the first result is no instance: %+v", results))
	}
	return *results[0].Service
}

// writeKey commits operations that end with a key's write, and returns the key
// as the last result gives it.
func (s *subject) writeKey(t fataler, ops ...model.Op) model.Pair {
	t.Helper()
	results := s.commit(t, ops...)
	if len(results) == 0 || results[len(results)-1].KV == nil {
		t.Fatal(fmt.Sprintf("the last result is no key: %+v", results))
	}
	return *results[len(results)-1].KV
}

// contents is all that is on a node.
type contents struct {
	Node     *model.Node
	Services []model.Service
	Checks   []model.Check
}

func (s *subject) read(t fataler, node string) (c contents) {
	t.Helper()
	s.query(t, "/v1/catalog/node-services/"+node, api.QueryOptions{}, &c)
	s.query(t, "/v1/health/node/"+node, api.QueryOptions{}, &c.Checks)
	return c
}

// node ends the test unless a read of the name or ID finds a node.
func (s *subject) node(t fataler, nameOrID string) model.Node {
	t.Helper()
	node := s.read(t, nameOrID).Node
	if node == nil {
		t.Fatal("there is no node ", nameOrID)
		return model.Node{}
	}
	return *node
}

func (s *subject) query(t fataler, path string, options api.QueryOptions, out any) (index uint64) {
	t.Helper()
	options.RequireConsistent = true
	meta, err := s.client.Raw().Query(path, out, &options)
	must(t, err)
	return meta.LastIndex
}

// probe returns the indexes by which the audit notices a change.
func (s *subject) probe(t fataler) [2]uint64 {
	t.Helper()
	return [2]uint64{
		s.query(t, "/v1/catalog/services", api.QueryOptions{NodeMeta: map[string]string{"absent": "absent"}}, new(any)),
		s.query(t, "/v1/health/node/absent", api.QueryOptions{}, new(any)),
	}
}

func (s *subject) pair(t fataler, key string) model.Pair {
	t.Helper()
	pair, _, err := s.client.KV().Get(key, nil)
	must(t, err)
	if pair == nil {
		return model.Pair{}
	}
	return model.Pair{Key: key, Value: pair.Value, Session: pair.Session,
		Indexes: model.Indexes{CreateIndex: pair.CreateIndex, ModifyIndex: pair.ModifyIndex}}
}

func (s *subject) openSession(t fataler) string {
	t.Helper()
	id, _, err := s.client.Session().CreateNoChecks(&api.SessionEntry{TTL: "10s", LockDelay: 1}, nil)
	must(t, err)
	return id
}

func nodeOp(verb string, node model.Node) model.Op {
	return model.Op{Node: &model.NodeOp{Verb: verb, Node: node}}
}

func serviceOp(verb, node string, service model.Service) model.Op {
	return model.Op{Service: &model.ServiceOp{Verb: verb, Node: node, Service: service}}
}

func checkOp(verb string, check model.Check) model.Op {
	return model.Op{Check: &model.CheckOp{Verb: verb, Check: check}}
}

func kvOp(op model.KVOp) model.Op { return model.Op{KV: &op} }
