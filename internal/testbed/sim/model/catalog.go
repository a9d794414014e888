package model

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/consul/api"
)

var (
	errMissingNode    = errors.New("Missing node registration")
	errMissingService = errors.New("Missing service registration")
)

func (d draft) applyNode(op NodeOp) (Result, error) {
	name := strings.ToLower(op.Node.Name)
	stored, exists := d.Nodes[name]
	switch op.Verb {
	case "set", "cas":
		if op.Verb == "cas" && op.Node.ModifyIndex != stored.ModifyIndex {
			return Result{}, fmt.Errorf("failed to set node %q, index is stale", op.Node.Name)
		}
		return Result{Node: d.setNode(op.Node)}, nil
	case "delete", "delete-cas":
		if op.Verb == "delete-cas" && (!exists || op.Node.ModifyIndex != stored.ModifyIndex) {
			return Result{}, fmt.Errorf("failed to delete node %q, index is stale", op.Node.Name)
		}
		d.deleteNode(name)
		return Result{}, nil
	}
	return Result{}, unmodelled(op.Verb)
}

// setNode treats a known ID under another name as a rename, which loses all
// that was on the node.
func (d draft) setNode(node Node) *Node {
	name := strings.ToLower(node.Name)
	stored := d.Nodes[name]
	for otherName, other := range d.Nodes {
		if node.ID != "" && other.ID == node.ID && other.Name != node.Name {
			d.deleteNode(otherName)
			stored = other
		}
	}
	changed := d.stamp(&node, &node.Indexes, &stored, stored.Indexes)
	if changed {
		d.Nodes[name] = node
		d.tables.nodes = d.index
	}
	return &node
}

func (d draft) deleteNode(name string) {
	if _, exists := d.Nodes[name]; !exists {
		return
	}
	for key := range d.Services {
		if key.Node == name {
			d.deleteService(key)
		}
	}
	for key := range d.Checks {
		if key.Node == name {
			d.deleteCheck(key)
		}
	}
	delete(d.Nodes, name)
	d.tables.nodes = d.index
}

func (d draft) applyService(op ServiceOp) (Result, error) {
	key := KeyOf(op.Node, op.Service.ID)
	stored, exists := d.Services[key]
	switch op.Verb {
	case "set", "cas":
		if op.Verb == "cas" && op.Service.ModifyIndex != stored.ModifyIndex {
			return Result{}, fmt.Errorf("failed to set service %q on node %q, index is stale", op.Service.ID, op.Node)
		}
		err := d.setService(op.Node, op.Service)
		if err != nil && !d.rules.hidesServiceErrors {
			return Result{}, err
		}
		if written, exists := d.Services[key]; exists {
			return Result{Service: &written}, nil
		}
		return Result{}, nil
	case "delete", "delete-cas":
		if op.Verb == "delete-cas" && (!exists || op.Service.ModifyIndex != stored.ModifyIndex) {
			return Result{}, fmt.Errorf("failed to delete service %q on node %q, index is stale", op.Service.ID, op.Node)
		}
		d.deleteService(key)
		return Result{}, nil
	}
	return Result{}, unmodelled(op.Verb)
}

func (d draft) setService(node string, service Service) error {
	key := KeyOf(node, service.ID)
	if err := checkMeta(service.Meta); err != nil {
		return fmt.Errorf("Invalid Service Meta for node %s and serviceID %s: %w", node, service.ID, err)
	}
	if _, exists := d.Nodes[key.Node]; !exists {
		return errMissingNode
	}
	if w := service.Weights; w.Passing < 1 || w.Passing > 65535 || w.Warning < 0 || w.Warning > 65535 {
		service.Weights = Weights{1, 1}
	}
	stored := d.Services[key]
	changed := d.stamp(&service, &service.Indexes, &stored, stored.Indexes)
	if changed {
		d.Services[key] = service
		d.tables.services = d.index
	}
	return nil
}

var metaKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func checkMeta(meta map[string]string) error {
	for key, value := range meta {
		if len(meta) > 64 || len(key) > 128 || len(value) > 512 || !metaKey.MatchString(key) || strings.HasPrefix(key, "consul-") {
			return fmt.Errorf("Couldn't load metadata pair ('%s', '%s')", key, value)
		}
	}
	return nil
}

func (d draft) deleteService(key Key) {
	if _, exists := d.Services[key]; !exists {
		return
	}
	for _, check := range d.ChecksOf(key) {
		d.deleteCheck(KeyOf(check.Node, check.ID))
	}
	delete(d.Services, key)
	d.tables.services, d.tables.checks = d.index, d.index
}

func (d draft) applyCheck(op CheckOp) (Result, error) {
	switch op.Verb {
	case "set":
		return d.setCheck(op.Check)
	case "delete":
		d.deleteCheck(KeyOf(op.Check.Node, op.Check.ID))
		return Result{}, nil
	}
	return Result{}, unmodelled(op.Verb)
}

func (d draft) setCheck(check Check) (Result, error) {
	key := KeyOf(check.Node, check.ID)
	if _, exists := d.Nodes[key.Node]; !exists {
		return Result{}, errMissingNode
	}
	if check.ServiceID != "" {
		service, exists := d.Services[KeyOf(check.Node, check.ServiceID)]
		if !exists {
			return Result{}, errMissingService
		}
		check.ServiceName, check.ServiceTags = service.Name, service.Tags
	}
	if check.Status == "" {
		check.Status = api.HealthCritical
	}
	stored := d.Checks[key]
	changed := d.stamp(&check, &check.Indexes, &stored, stored.Indexes)
	if changed {
		d.Checks[key] = check
		d.tables.checks = d.index
	}
	return Result{Check: &check}, nil
}

func (d draft) deleteCheck(key Key) {
	if _, exists := d.Checks[key]; exists {
		delete(d.Checks, key)
		d.tables.checks = d.index
	}
}
