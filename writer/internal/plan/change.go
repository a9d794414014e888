package plan

import (
	"cmp"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	Add     = rollcallv1.ChangeKind_CHANGE_KIND_ADD
	Update  = rollcallv1.ChangeKind_CHANGE_KIND_UPDATE
	Health  = rollcallv1.ChangeKind_CHANGE_KIND_HEALTH
	Remove  = rollcallv1.ChangeKind_CHANGE_KIND_REMOVE
	Adopt   = rollcallv1.ChangeKind_CHANGE_KIND_ADOPT
	Release = rollcallv1.ChangeKind_CHANGE_KIND_RELEASE
)

type Reason = rollcallv1.ChangeReason

const (
	byDelta    = rollcallv1.ChangeReason_CHANGE_REASON_DELTA
	bySnapshot = rollcallv1.ChangeReason_CHANGE_REASON_SNAPSHOT
	byRepair   = rollcallv1.ChangeReason_CHANGE_REASON_REPAIR
	byLease    = rollcallv1.ChangeReason_CHANGE_REASON_LEASE
	byExpiry   = rollcallv1.ChangeReason_CHANGE_REASON_EXPIRY
	byReap     = rollcallv1.ChangeReason_CHANGE_REASON_REAP
	byPurge    = rollcallv1.ChangeReason_CHANGE_REASON_PURGE
	byRelease  = rollcallv1.ChangeReason_CHANGE_REASON_RELEASE
	byRetry    = rollcallv1.ChangeReason_CHANGE_REASON_RETRY
	byDrain    = rollcallv1.ChangeReason_CHANGE_REASON_DRAIN
	byUndrain  = rollcallv1.ChangeReason_CHANGE_REASON_UNDRAIN
	byHandover = rollcallv1.ChangeReason_CHANGE_REASON_HANDOVER
)

func because(reason Reason, changes []Change) []Change {
	for i := range changes {
		changes[i].Reason = cmp.Or(changes[i].drainReason(), reason)
	}
	return changes
}

// Change is one write to an instance and its check.
type Change struct {
	Kind   rollcallv1.ChangeKind
	Reason Reason
	// Old is the instance as it is stored; nil for Add.
	Old *catalog.Stored
	// New is the instance as it will be, but for its indexes; nil for Remove. That
	// of an Add has no node until it is placed.
	New *catalog.Stored

	wanted   *catalog.Wanted // Add, Update, Adopt
	released *consul.Service // Release
}

func removal(stored *catalog.Stored) Change { return Change{Kind: Remove, Old: stored} }

// Subject returns the instance that the change leaves, or else the one it removes.
func (c Change) Subject() *catalog.Stored { return cmp.Or(c.New, c.Old) }

// Ops returns the operations, which must share a transaction. Those on the
// instance fail if anyone has written it since it was read: it may no longer be ours.
func (c Change) Ops() []consul.Op {
	s := c.Subject()
	check := s.Check.On(s.Node, s.ID, s.Name)
	switch c.Kind {
	case Remove:
		return []consul.Op{consul.DeleteService(s.Node, s.ID, s.Name, s.ModifyIndex)}
	case Health:
		return []consul.Op{consul.SetCheck(check)}
	case Release:
		ops := []consul.Op{consul.PutService(s.Node, *c.released)}
		if c.Old.Check.Added() {
			ops = append(ops, consul.DeleteCheck(c.Old.Check.On(s.Node, s.ID, s.Name)))
		}
		return ops
	default:
		registration := c.wanted.Registration(s.ID)
		if c.Old != nil {
			registration.ModifyIndex = c.Old.ModifyIndex
		}
		// Even an unchanged check is set, or it would keep the instance's old tags.
		return []consul.Op{consul.PutService(s.Node, registration), consul.SetCheck(check)}
	}
}

// scans returns how many checks Consul looks at to apply the change: for a write, all on its node.
func (c Change) scans(stored *catalog.Inventory) int {
	if node := stored.Node(c.Subject().Node); node != nil && c.Kind != Remove {
		return node.Size()
	}
	return 0
}

// Confirm finds the change's instance among the results of its batch, and takes
// its indexes. It returns the results after that one, and whether Consul holds
// what was sent.
func (c Change) Confirm(results []consul.Result) (rest []consul.Result, stored bool) {
	if c.Kind == Remove || c.Kind == Health {
		return results, true
	}
	i := slices.IndexFunc(results, func(r consul.Result) bool { return r.Service != nil && r.Service.ID == c.New.ID })
	if i < 0 {
		return results, false
	}
	instance := results[i].Service
	c.New.CreateIndex, c.New.ModifyIndex = instance.CreateIndex, instance.ModifyIndex
	return results[i+1:], catalog.DigestOf(instance) == c.New.Digest
}

func (c Change) Proto(cluster string) *rollcallv1.Change {
	return &rollcallv1.Change{Kind: c.Kind, Reason: c.Reason, Instance: Describe(cluster, c.Subject())}
}

// Describe returns an instance for inspection.
func Describe(cluster string, s *catalog.Stored) *rollcallv1.Instance {
	instance := &rollcallv1.Instance{
		ClusterId:  cluster,
		Service:    s.Service,
		Node:       s.Node,
		Id:         s.ID,
		ConsulName: s.Name,
		Address:    s.Address,
		Port:       uint32(max(s.Port, 0)),
		Health:     s.Check.Proto(),
		Pod:        s.Pod,
	}
	if s.Unmarked && s.Service == catalog.NamespaceOf(s.Service)+"/" {
		instance.Service = ""
	}
	return instance
}

func Sort(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int {
		x, y := a.Subject(), b.Subject()
		return cmp.Or(cmp.Compare(x.Service, y.Service), cmp.Compare(x.ID, y.ID), cmp.Compare(x.Node, y.Node))
	})
}

type Batch struct {
	Txn     *consul.Txn
	Changes []Change
	// owners holds, for each operation after the guard, the index of its change.
	owners []int
}

// Cut takes as many changes from the front as fit the limits, and at least one.
func Cut(guard consul.Op, changes []Change, limits consul.Limits, stored *catalog.Inventory) (batch Batch, rest []Change) {
	batch.Txn = consul.NewTxn(guard)
	n := 0
	for ; n < len(changes); n++ {
		scans := batch.Txn.Scans + changes[n].scans(stored)
		if n > 0 && scans > limits.Scans {
			break
		}
		ops := changes[n].Ops()
		if n == 0 {
			batch.Txn.Add(ops...)
		} else if added := batch.Txn.AddWithin(limits, ops...); !added {
			break
		}
		batch.Txn.Scans = scans
		for range ops {
			batch.owners = append(batch.owners, n)
		}
	}
	batch.Changes = changes[:n:n]
	return batch, changes[n:]
}

// Failure is a change that Consul refused.
type Failure struct {
	Change
	Err error
}

// Blame divides a batch that was rolled back into the changes at fault and the
// rest. It reports false if the guard failed, which is also how Consul reports
// that it failed to commit.
func (b Batch) Blame(rollback consul.Rollback) (failures []Failure, rest []Change, fenced bool) {
	errs := make([]error, len(b.Changes))
	for _, failure := range rollback {
		if failure.Op == 0 {
			return nil, nil, false
		}
		if owner := b.owners[failure.Op-1]; errs[owner] == nil {
			errs[owner] = failure.Err
		}
	}
	for i, change := range b.Changes {
		if errs[i] != nil {
			failures = append(failures, Failure{change, errs[i]})
		} else {
			rest = append(rest, change)
		}
	}
	return failures, rest, true
}
