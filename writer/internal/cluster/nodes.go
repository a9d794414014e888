package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// claimAttempts bounds the races for one claim that a cluster loses before it backs off.
const claimAttempts = 5

// ErrAgentNode means that a cluster may not use a node.
var ErrAgentNode = errors.New("belongs to a Consul agent, whose anti-entropy would erase the instances; choose another name with --consul-node-name")

// AgentNodeError names the node in ErrAgentNode.
func AgentNodeError(node string) error { return fmt.Errorf("node %q %w", node, ErrAgentNode) }

// nodeID derives from the name, and must never change.
func nodeID(name string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("rollcall:node:"+catalog.Fold(name))).String()
}

// isOpen reports whether the cluster may write to a node.
func (t *tenure) isOpen(name string) bool {
	node := t.inv.Node(name)
	return node != nil && node.Exists && t.fence.Record().Lists(name)
}

// open lists a node in the record, claims it, and makes it if it is missing. A
// node that exists is never written: that could replace its ID.
func (t *tenure) open(ctx context.Context, name string, found func([]catalog.Difference)) error {
	read := func() error {
		return t.read(ctx, []string{name}, func(_ string, _ *consul.Contents, differences []catalog.Difference) { found(differences) })
	}
	created := false
	err := t.withClaim(ctx, name, func(claim record.Claim) error {
		if err := read(); err != nil {
			return err
		}
		node := t.inv.Node(name)
		if node.HasAgent {
			return AgentNodeError(name)
		}
		claim.Join(t.id)
		created = !node.Exists
		claim.Managed = claim.Managed || created || len(node.Adoptable) > 0
		ops := claim.Ops()
		if created {
			create, err := t.creation(ctx, name)
			if err != nil {
				return err
			}
			ops = append(ops, create)
		}
		return t.update(ctx, func(rec *record.Record) {
			if !rec.Lists(name) {
				rec.Nodes = append(rec.Nodes, name)
			}
		}, ops...)
	})
	if err == nil && created {
		err = read()
	}
	// A read that ACLs have filtered looks like absence.
	if created && (errors.Is(err, consul.ErrConflict) && !t.unsure || err == nil && !t.inv.Node(name).Exists) {
		return fmt.Errorf("%w: node %q exists, but the writer's token cannot read it; it needs node %q { policy = \"write\" }", consul.ErrDenied, name, name)
	}
	return err
}

func (t *tenure) creation(ctx context.Context, name string) (consul.Op, error) {
	node := consul.Node{ID: nodeID(name), Name: name, Address: "127.0.0.1", Meta: map[string]string{catalog.MetaSource: catalog.Source}}
	// If someone has renamed the node, using its ID again would delete all that is on it.
	renamed, err := t.env.Consul.FindNode(ctx, node.ID)
	if renamed != nil {
		node.ID = uuid.NewString()
	}
	return consul.CreateNode(node), err
}

// close takes a node without own instances off the record, and removes it if
// rollcall made it and nobody else has a use for it.
func (t *tenure) close(ctx context.Context, name string) error {
	unlist := func(rec *record.Record) {
		rec.Nodes = slices.DeleteFunc(rec.Nodes, func(listed string) bool { return strings.EqualFold(listed, name) })
	}
	err := t.withClaim(ctx, name, func(claim record.Claim) error {
		contents, reading, err := t.fetch(ctx, name)
		if err != nil {
			return err
		}
		if len(reading.Own) > 0 {
			return fmt.Errorf("node %q still has %d instances of the cluster", name, len(reading.Own))
		}
		if !reading.Exists {
			if err := t.confirmMissing(ctx, name); err != nil {
				return err
			}
		}
		claim.Leave(t.id)
		empty := reading.Exists && len(contents.Services)+len(contents.Checks) == 0 && !contents.Filtered
		if empty && claim.Managed && len(claim.Clusters) == 0 {
			// Older servers do not say that a read was filtered. Only a token that may
			// write a service with an arbitrary name can be trusted to have seen them all.
			sawAll := consul.GuardServiceRight(name, uuid.NewString())
			err := t.update(ctx, unlist, append(claim.Ops(), sawAll, consul.DeleteNode(*contents.Node))...)
			if !errors.Is(err, consul.ErrDenied) {
				return err
			}
			t.log.Warn("leaving a node that looks empty, since the token may not see all that is on it", "node", name)
		}
		return t.update(ctx, unlist, claim.Ops()...)
	})
	if err == nil {
		t.inv.Forget(name)
	}
	return err
}

// confirmMissing fails unless a node that a read did not find is really gone. A
// read that ACLs have filtered looks the same, and to believe it would orphan
// the instances there. A token that may write a node may also read it.
func (t *tenure) confirmMissing(ctx context.Context, name string) error {
	_, err := t.env.Consul.Commit(ctx, consul.NewTxn(t.fence.Guard(), consul.GuardNodeRight(name, uuid.NewString())))
	if t.outcome(err) != nil {
		return fmt.Errorf("cannot tell whether node %q still has instances: %w", name, err)
	}
	return nil
}

// withClaim repeats an attempt that lost a race. The claim is read before the
// attempt reads the node, so that its guard covers that read.
func (t *tenure) withClaim(ctx context.Context, node string, attempt func(record.Claim) error) error {
	for n := 1; ; n++ {
		claim, err := record.ReadClaim(ctx, t.env.Consul, node)
		if err != nil {
			return err
		}
		if err := attempt(claim); !errors.Is(err, consul.ErrConflict) || t.unsure || n == claimAttempts {
			return err
		}
	}
}
