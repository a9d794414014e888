package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// jobAttempts bounds how often a job reads and plans after conflicts.
const jobAttempts = 4

// Job is work on a cluster that needs no watcher. One that fails can be run
// again, by any writer.
type Job struct {
	Goal plan.Goal
	// With Node set, a purge also removes the unmarked instances of consul-k8s there
	// that have SyncTag and match Filter, which is in Consul's language.
	Node, SyncTag, Filter string
	// ByCluster is set if the cluster itself has ordered the job.
	ByCluster bool
	// Amend, if set, changes the record first.
	Amend Amendment
}

// Ends reports whether the cluster's nodes and record go too.
func (j Job) Ends() bool { return j.Goal != plan.GoalMarkStale && j.Goal != plan.GoalDrain }

func (j Job) Preview(ctx context.Context, env *Env, entry record.Entry) ([]plan.Change, error) {
	p := j.planner(env, store.NewReader(env.Env, entry.Cluster, record.Adoption{}), nil).dry(entry.Record)
	if err := j.prepareRecord(ctx, env, p); err != nil {
		return nil, err
	}
	planned, err := p.decide(ctx)
	return planned.Changes(), err
}

// Run does the job. Unless it has removed the record, it leaves that locked.
func (j Job) Run(ctx context.Context, env *Env, s *store.Store, progress store.Progress) error {
	if err := j.prepareRecord(ctx, env, j.planner(env, s.Reader, s)); err != nil {
		return err
	}
	count, err := j.commit(ctx, env, s, progress)
	if err != nil {
		return err
	}
	rec := s.Record()
	for _, name := range slices.Concat(rec.Nodes, []string{j.Node}) {
		if node := s.Inventory.Node(name); node != nil && !node.Exists {
			if err := s.ConfirmMissing(ctx, name); err != nil {
				return err
			}
		}
	}
	switch j.Goal {
	case plan.GoalMarkStale:
		rec.StaleMarked = true
		return s.SetRecord(ctx, rec)
	case plan.GoalDrain:
		rec.DrainsMarked = len(rec.Drains) > 0
		return cmp.Or(s.SetRecord(ctx, rec), stillServing(s))
	}
	for _, node := range rec.Nodes {
		if err := s.Close(ctx, node); err != nil {
			return err
		}
	}
	if err := j.endRecord(ctx, s); err != nil {
		return err
	}
	if j.Goal == plan.GoalExpire {
		env.Metrics.Expiries.Inc()
	}
	s.Log.Info("cluster is gone", "reason", plan.Reason(j.Goal), "instances", count)
	return nil
}

// prepareRecord lists every node whose claim names the cluster, and then amends the record. A record
// that a delayed hello has put in the place of a deleted one lacks the nodes that were opened meanwhile.
func (j Job) prepareRecord(ctx context.Context, env *Env, p *planner) error {
	rec := p.target.Record()
	unlisted, err := unlistedNodes(ctx, env.Consul, p.Cluster, rec)
	if err != nil {
		env.Metrics.CountError(err)
		return err
	}
	if len(unlisted) > 0 {
		rec.Nodes = slices.Concat(rec.Nodes, unlisted)
		if err := p.target.SetRecord(ctx, rec); err != nil {
			return err
		}
	}
	return p.amend(ctx, j.Amend)
}

// unlistedNodes returns the nodes that a cluster has claimed and its record lacks, as Consul spells them.
func unlistedNodes(ctx context.Context, client *consul.Client, cluster string, rec record.Record) ([]string, error) {
	claimed, err := record.Claimed(ctx, client, cluster)
	if err != nil {
		return nil, err
	}
	unlisted := slices.DeleteFunc(claimed, rec.Lists)
	for i, name := range unlisted {
		contents, err := client.ReadNode(ctx, name, "")
		if err != nil {
			return nil, err
		}
		if contents.Node != nil {
			unlisted[i] = contents.Node.Name
		}
	}
	return unlisted, nil
}

// endRecord lets an admin's drain outlast an expiry. The cluster would otherwise come
// back in service, and could bring that about itself with a short lease.
func (j Job) endRecord(ctx context.Context, s *store.Store) error {
	rec := s.Record()
	if j.Goal != plan.GoalExpire || !rec.Drains.ByAdmin() {
		return s.DeleteRecord(ctx)
	}
	rec.Expired, rec.StaleMarked, rec.DrainsMarked = true, true, true
	rec.HeldSince, rec.Held, rec.Blank = time.Time{}, nil, nil
	return s.SetRecord(ctx, rec)
}

func (j Job) commit(ctx context.Context, env *Env, s *store.Store, progress store.Progress) (count int, err error) {
	for attempt := 1; ; attempt++ {
		p, err := j.planner(env, s.Reader, s).decide(ctx)
		if err != nil {
			return count, err
		}
		changes := p.Changes()
		failures, err := s.Commit(ctx, changes, progress)
		count += len(changes) - len(failures)
		switch {
		case err != nil || len(failures) == 0:
			return count, err
		case attempt == jobAttempts || len(conflictingNodes(failures)) == 0:
			return count, failed(failures)
		}
	}
}

// planner returns a planner that reads the cluster afresh.
func (j Job) planner(env *Env, reader *store.Reader, target target) *planner {
	input := plan.Input{Goal: j.Goal, Cluster: reader.Cluster, Stored: reader.Inventory}
	read := func(ctx context.Context, in *plan.Input) error {
		rec := in.Record
		if j.Node != "" {
			contents, err := env.Consul.ReadNode(ctx, j.Node, j.Filter)
			if err != nil {
				return err
			}
			in.AlsoPurge = catalog.Sort(reader.Cluster, j.SyncTag, j.Node, contents).Adoptable
			rec = rec.With(j.Node)
		}
		if j.Goal == plan.GoalRelease {
			var err error
			in.Listings, err = reader.ReadWhole(ctx, rec.Nodes)
			return err
		}
		_, err := reader.Read(ctx, rec.Nodes...)
		return err
	}
	return &planner{Input: input, log: reader.Log, target: target, read: read}
}

func failed(failures []plan.Failure) error {
	return fmt.Errorf("%d changes failed, among them that to instance %q: %w", len(failures), failures[0].Subject().ID, failures[0].Err)
}
