package model

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/consul/api"
)

// Op is one operation of a transaction. Exactly one field is set.
type Op struct {
	KV      *KVOp      `json:",omitempty"`
	Node    *NodeOp    `json:",omitempty"`
	Service *ServiceOp `json:",omitempty"`
	Check   *CheckOp   `json:",omitempty"`
}

// KVOp is set, lock, delete, check-index or check-not-exists.
type KVOp struct {
	Verb, Key string
	Value     []byte
	Index     uint64
	Session   string
}

// NodeOp is set, cas, delete or delete-cas.
type NodeOp struct {
	Verb string
	Node Node
}

// ServiceOp is set, cas, delete or delete-cas.
type ServiceOp struct {
	Verb, Node string
	Service    Service
}

// CheckOp is set or delete.
type CheckOp struct {
	Verb  string
	Check Check
}

// Result is what an operation wrote or checked. Deletes have none.
type Result struct {
	KV      *Pair    `json:",omitempty"`
	Node    *Node    `json:",omitempty"`
	Service *Service `json:",omitempty"`
	Check   *Check   `json:",omitempty"`
}

// draft is the state that a Raft entry is building.
type draft struct {
	*State
	rules rules
	index uint64
}

func (c *Consul) newDraft() draft { return draft{c.state.clone(), c.rules, c.index + 1} }

// transact vets the operations, then applies all or none. Failures of the first
// step cost no Raft entry, and hide those of the second.
func (c *Consul) transact(entry Entry) (results []Result, failures []api.TxnError) {
	for i, op := range entry.Ops {
		err := c.vet(op)
		if err == nil && entry.Context != nil && c.options.Refuse != nil {
			err = c.options.Refuse(op)
		}
		if err != nil {
			failures = append(failures, api.TxnError{OpIndex: i, What: err.Error()})
		}
	}
	if failures != nil {
		return nil, failures
	}
	d := c.newDraft()
	for i, op := range entry.Ops {
		result, err := d.apply(op)
		if err != nil {
			failures = append(failures, api.TxnError{OpIndex: i, What: err.Error()})
		} else if result != (Result{}) {
			results = append(results, result)
		}
	}
	if failures == nil && c.rules.publishesEvents {
		if err := d.publishEvents(c.state); err != nil {
			failures = []api.TxnError{{OpIndex: 0, What: err.Error()}} // whichever operation caused it
		}
	}
	if failures != nil {
		c.record(entry, c.state)
		return nil, failures
	}
	c.record(entry, d.State)
	return results, nil
}

// vet sees only the state before the transaction.
func (c *Consul) vet(op Op) error {
	switch {
	case op.Service != nil:
		service := op.Service.Service
		stored, exists := c.state.Services[KeyOf(op.Service.Node, service.ID)]
		switch {
		case service.Name == "":
			return errors.New(c.rules.namelessService)
		case slices.Contains([]string{"0.0.0.0", "::", "[::]"}, service.Address):
			return errors.New("Invalid service address")
		case c.rules.checksStoredNames && exists && stored.Name != service.Name:
			return fmt.Errorf("service name does not match existing service name for service ID %q on node %q", service.ID, op.Service.Node)
		}
	case op.Check != nil && op.Check.Verb == "set" && c.rules.checksStoredNames:
		check := op.Check.Check
		if _, exists := c.state.Services[KeyOf(check.Node, check.ServiceID)]; !exists && check.ServiceID != "" && check.ServiceName == "" {
			return fmt.Errorf("check %q needs the name of its new service", check.ID)
		}
	}
	return nil
}

func (d draft) apply(op Op) (Result, error) {
	switch {
	case op.KV != nil:
		return d.applyKV(*op.KV)
	case op.Node != nil:
		return d.applyNode(*op.Node)
	case op.Service != nil:
		return d.applyService(*op.Service)
	case op.Check != nil:
		return d.applyCheck(*op.Check)
	}
	return Result{}, errors.New("no operation specified")
}

func unmodelled(verb string) error { return fmt.Errorf("the model has no verb %q here", verb) }

// stamp gives next, whose indexes are at, those of the stored value, and moves
// them on if the two differ in anything else. It reports whether they do.
func (d draft) stamp(next any, at *Indexes, stored any, was Indexes) bool {
	*at = was
	if was != (Indexes{}) && reflect.DeepEqual(next, stored) {
		return false
	}
	at.ModifyIndex = d.index
	if at.CreateIndex == 0 {
		at.CreateIndex = d.index
	}
	return true
}
