package cluster

import (
	"context"
	"fmt"
	"slices"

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
}

// Ends reports whether the cluster's nodes and record go too.
func (j Job) Ends() bool { return j.Goal != plan.GoalMarkStale }

func (j Job) Preview(ctx context.Context, env *Env, entry record.Entry) ([]plan.Change, error) {
	p, err := j.planner(env, store.NewReader(env.Env, entry.Cluster, record.Adoption{}), nil).dry(entry.Record).decide(ctx)
	return p.Changes(), err
}

// Run does the job. Unless it has removed the record, it leaves that locked.
func (j Job) Run(ctx context.Context, env *Env, s *store.Store, progress store.Progress) error {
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
	if !j.Ends() {
		rec.StaleMarked = true
		return s.SetRecord(ctx, rec)
	}
	for _, node := range rec.Nodes {
		if err := s.Close(ctx, node); err != nil {
			return err
		}
	}
	if err := s.DeleteRecord(ctx); err != nil {
		return err
	}
	if j.Goal == plan.GoalExpire {
		env.Metrics.Expiries.Inc()
	}
	s.Log.Info("cluster is gone", "reason", plan.Reason(j.Goal), "instances", count)
	return nil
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
			contents, err := env.Consul.ReadNode(ctx, j.Node, j.Filter, consul.Sum{})
			if err != nil {
				return err
			}
			in.AlsoPurge = catalog.Sort(reader.Cluster, j.SyncTag, j.Node, contents).Adoptable
			rec = rec.With(j.Node)
		}
		in.Listings = map[string]*consul.Contents{}
		return reader.Read(ctx, rec.Nodes, func(node string, contents *consul.Contents, _ []catalog.Difference) {
			if j.Goal == plan.GoalRelease {
				in.Listings[node] = contents
			}
		})
	}
	return &planner{Input: input, log: reader.Log, target: target, read: read}
}

// Reap ends the hold and removes the leftovers of adoption, between two of the loop's
// steps. It may be called from any goroutine. The caller must end ctx if the loop ends.
func (l *Loop) Reap(ctx context.Context, dryRun bool, progress store.Progress) error {
	done := make(chan error, 1)
	for orders := l.Events.orders; ; orders = nil {
		select {
		case orders <- func(ctx context.Context) { done <- l.reap(ctx, dryRun, progress) }:
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *Loop) reap(ctx context.Context, dryRun bool, progress store.Progress) error {
	p := l.planner
	if dryRun {
		p = p.dry(l.store.Record())
	}
	p.Goal = plan.GoalReap
	reaping, err := p.decide(ctx)
	p.Goal = plan.GoalSync
	if err != nil {
		return err
	}
	if dryRun {
		progress(reaping.Changes(), 0)
		return nil
	}
	failures, err := l.store.Commit(ctx, reaping.Changes(), progress)
	l.Report.ack(l.audit.unreadSnapshot(), summaryOf(&p.Input))
	if err != nil || len(failures) == 0 {
		return err
	}
	l.store.Distrust()
	return failed(failures)
}

func failed(failures []plan.Failure) error {
	return fmt.Errorf("%d changes failed, among them that to instance %q: %w", len(failures), failures[0].Subject().ID, failures[0].Err)
}
