package transcript

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// txn describes a transaction that has reached Consul.
type txn struct {
	ops           []model.Op
	before, after *model.State
	status        int
	failures      []api.TxnError
	fences        *fences
}

// heading names the guard on the record, and the outcome unless that is a commit.
func (t txn) heading() string {
	text := "txn WITHOUT A FENCE"
	if t.isFenced() {
		text = "txn if no record"
		if guard := t.ops[0].KV; guard.Verb == "check-index" {
			text = fmt.Sprintf("txn if fence=%d", t.fences.numberOf(guard.Index))
		}
	}
	switch {
	case t.status == http.StatusOK:
		return text
	case t.isFenced() && t.failed(0):
		return text + ": stopped by the fence"
	case t.status == http.StatusConflict:
		return text + ": rolled back"
	default:
		return text + ": " + http.StatusText(t.status)
	}
}

func (t txn) isFenced() bool {
	return len(t.ops) > 0 && t.ops[0].KV != nil && t.ops[0].KV.Key == recordKey && strings.HasPrefix(t.ops[0].KV.Verb, "check-")
}

func (t txn) failed(op int) bool {
	return slices.ContainsFunc(t.failures, func(failure api.TxnError) bool { return failure.OpIndex == op })
}

// lines describes the operations. They take effect together, so they are sorted.
func (t txn) lines() (lines []string) {
	for i, op := range t.ops {
		var line string
		switch {
		case op.KV != nil:
			line = t.keyText(*op.KV)
		case op.Node != nil:
			line = nodeText(*op.Node)
		case op.Service != nil:
			line = t.instanceText(*op.Service)
		case op.Check != nil:
			line = t.checkText(*op.Check)
		}
		if line != "" && t.failed(i) {
			line += " (fails)"
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// keyText shows a key's guard, deletion and new value as one write.
func (t txn) keyText(op model.KVOp) string {
	name := strings.Replace(strings.Replace(op.Key, recordKey, "record", 1), claimPrefix, "claim ", 1)
	rewritten := slices.ContainsFunc(t.ops, func(other model.Op) bool {
		return other.KV != nil && other.KV.Key == op.Key && other.KV.Value != nil
	})
	switch {
	case op.Verb == "delete" && !rewritten:
		return "delete " + name
	case op.Value == nil:
		return ""
	case op.Key == turnKey:
		return "take the turn to drain"
	case op.Key != recordKey:
		return join(name, claimFields(op.Value).String())
	case t.status != http.StatusOK:
		return recordChange(t.before.Pairs[recordKey], model.Pair{Value: op.Value, Session: op.Session}, t.fences)
	default:
		return recordChange(t.before.Pairs[recordKey], t.after.Pairs[recordKey], t.fences)
	}
}

func nodeText(op model.NodeOp) string {
	verb := "create"
	if strings.HasPrefix(op.Verb, "delete") {
		verb = "delete"
	}
	return join(verb, "node", op.Node.Name, unguarded(op.Verb))
}

// instanceText includes the status of a check that is set along with the instance.
func (t txn) instanceText(op model.ServiceOp) string {
	key := model.KeyOf(op.Node, op.Service.ID)
	stored, exists := t.before.Services[key]
	removes := strings.HasPrefix(op.Verb, "delete")
	switch {
	case removes && exists:
		return join("remove", storedName(op.Node, stored), unguarded(op.Verb))
	case op.Verb == "delete":
		return "test the right to write any service"
	case removes:
		return join("remove", instanceName(op.Node, op.Service.ID, op.Service.Name, "(missing)"))
	}
	verb, was := "add", usualFields
	if op.Service.ModifyIndex != 0 {
		verb = "update"
	}
	if verb == "update" && exists {
		was = instanceFields(stored)
	}
	return join(verb, storedName(op.Node, op.Service), t.statusSetFor(key), instanceFields(op.Service).changedFrom(was), unguarded(op.Verb))
}

func (t txn) statusSetFor(instance model.Key) string {
	for _, op := range t.ops {
		if op.Check != nil && op.Check.Verb == "set" && model.KeyOf(op.Check.Check.Node, op.Check.Check.ServiceID) == instance {
			return op.Check.Check.Status
		}
	}
	return ""
}

func (t txn) checkText(op model.CheckOp) string {
	if op.Check.ServiceID == "" {
		return "test the right to write node " + op.Check.Node
	}
	key := model.KeyOf(op.Check.Node, op.Check.ServiceID)
	name := instanceName(op.Check.Node, op.Check.ServiceID, op.Check.ServiceName, t.before.Services[key].Address)
	withInstance := slices.ContainsFunc(t.ops, func(other model.Op) bool {
		return other.Service != nil && model.KeyOf(other.Service.Node, other.Service.Service.ID) == key
	})
	switch {
	case op.Verb != "set":
		return "delete check " + name
	case withInstance:
		return ""
	default:
		return join("check", name, op.Check.Status, drainedText(op.Check.Output))
	}
}

func drainedText(output string) string {
	if strings.HasPrefix(output, "Drained by ") {
		return "+drained"
	}
	return ""
}

// unguarded points out a write that has no compare-and-set.
func unguarded(verb string) string {
	if strings.HasSuffix(verb, "cas") {
		return ""
	}
	return "UNGUARDED"
}
