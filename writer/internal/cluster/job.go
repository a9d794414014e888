package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// jobPasses bounds how often a job reads and plans again after a conflict.
const jobPasses = 4

// Job is work on a cluster that needs no desired state. One that fails can be
// run again, by any writer.
type Job struct {
	reason rollcallv1.ChangeReason
	// plan reads the cluster afresh.
	plan func(context.Context, *view, *record.Record) ([]plan.Change, error)
	// otherNodes are those that plan reads besides the cluster's.
	otherNodes []string
	// Ends is set if the cluster's nodes and record go too.
	Ends bool
}

// The jobs.
var (
	// MarkStale declares a cluster stale and carries out its policy.
	MarkStale = Job{reason: byLease, plan: planMarks}
	Expire    = Job{reason: rollcallv1.ChangeReason_CHANGE_REASON_EXPIRY, plan: planRemoval, Ends: true}
	Purge     = Job{reason: rollcallv1.ChangeReason_CHANGE_REASON_PURGE, plan: planRemoval, Ends: true}
	Release   = Job{reason: rollcallv1.ChangeReason_CHANGE_REASON_RELEASE, plan: planRelease, Ends: true}
)

// PurgeWith is Purge that also removes the unmarked instances of consul-k8s
// that have a sync tag, are on a node, and match a filter in Consul's language.
func PurgeWith(node, syncTag, filter string) Job {
	job := Purge
	job.otherNodes = []string{node}
	job.plan = func(ctx context.Context, v *view, rec *record.Record) ([]plan.Change, error) {
		contents, err := v.env.Consul.ReadNode(ctx, node, filter)
		if err != nil {
			return nil, err
		}
		if err := v.read(ctx, []string{node}, nil); err != nil {
			return nil, err
		}
		changes, err := planRemoval(ctx, v, rec)
		for _, stored := range catalog.Sort(v.id, syncTag, node, contents).Adoptable {
			changes = append(changes, plan.Removal(stored))
		}
		return changes, err
	}
	return job
}

// Preview returns what a job would change.
func (j Job) Preview(ctx context.Context, env *Env, entry record.Entry) ([]plan.Change, error) {
	return j.changes(ctx, newView(env, entry.Cluster, record.Adoption{}), &entry.Record)
}

// Run does the job. Unless it has removed the record, it leaves that locked.
func (j Job) Run(ctx context.Context, env *Env, fence *record.Fence, progress Progress) error {
	return newTenure(env, fence, record.Adoption{}).run(ctx, j, progress)
}

func (j Job) changes(ctx context.Context, v *view, rec *record.Record) ([]plan.Change, error) {
	changes, err := j.plan(ctx, v, rec)
	if err != nil {
		return nil, err
	}
	plan.Sort(changes)
	return because(j.reason, changes), nil
}

func (t *tenure) run(ctx context.Context, job Job, progress Progress) error {
	if !job.Ends && t.fence.Record().StaleSince.IsZero() {
		if err := t.becomeStale(ctx); err != nil {
			return err
		}
	}
	count, err := t.commitJob(ctx, job, progress)
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(t.fence.Record().Nodes, job.otherNodes) {
		if node := t.inv.Node(name); node != nil && !node.Exists {
			if err := t.confirmMissing(ctx, name); err != nil {
				return err
			}
		}
	}
	if !job.Ends {
		return t.update(ctx, func(rec *record.Record) { rec.StaleMarked = true })
	}
	for _, node := range slices.Clone(t.fence.Record().Nodes) {
		if err := t.close(ctx, node); err != nil {
			return err
		}
	}
	if err := t.outcome(t.fence.Delete(ctx)); err != nil {
		return err
	}
	if job.reason == Expire.reason {
		t.env.Metrics.Expiries.Inc()
	}
	t.log.Info("cluster is gone", "reason", job.reason, "instances", count)
	return nil
}

func (t *tenure) commitJob(ctx context.Context, job Job, progress Progress) (count int, err error) {
	for pass := 1; ; pass++ {
		changes, err := job.changes(ctx, t.view, t.fence.Record())
		if err != nil {
			return count, err
		}
		failures, err := t.commit(ctx, changes, progress)
		if count += len(changes) - len(failures); err != nil || len(failures) == 0 {
			return count, err
		}
		if pass == jobPasses || !slices.ContainsFunc(failures, func(f plan.Failure) bool { return errors.Is(f.Err, consul.ErrConflict) }) {
			return count, refusal(failures)
		}
	}
}

func refusal(failures []plan.Failure) error {
	return fmt.Errorf("%d changes failed, among them that to instance %q: %w", len(failures), failures[0].Subject().ID, failures[0].Err)
}

func planMarks(ctx context.Context, v *view, rec *record.Record) (changes []plan.Change, err error) {
	planner := plan.Planner{Ready: readyHealth(rec)}
	if planner.Ready == catalog.Ready {
		return nil, nil
	}
	err = v.read(ctx, rec.Nodes, nil)
	for service := range v.inv.Services() {
		changes = append(changes, planner.Spare(v.inv.Of(service)).Writes...)
	}
	return changes, err
}

func planRemoval(ctx context.Context, v *view, rec *record.Record) (changes []plan.Change, err error) {
	err = v.read(ctx, rec.Nodes, nil)
	for service := range v.inv.Services() {
		changes = append(changes, removals(v.inv.Of(service))...)
	}
	return changes, err
}

func planRelease(ctx context.Context, v *view, rec *record.Record) (changes []plan.Change, err error) {
	err = v.read(ctx, rec.Nodes, func(node string, contents *consul.Contents, _ []catalog.Difference) {
		changes = append(changes, plan.Unmark(v.id, node, contents)...)
	})
	return changes, err
}
