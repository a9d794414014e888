package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	// maxDrains and maxSparedBytes keep a record well within Consul's limit for a key.
	maxDrains      = 100
	maxSparedBytes = 2 * record.MaxInlineSpared
	// maxNamed is how many Consul names a refusal lists.
	maxNamed = 30
)

// DrainOrder asks for a drain, or for its end.
type DrainOrder struct {
	Cluster string
	// Drain has no spared names yet. An undrain uses only its Service and Admin.
	record.Drain
	KeepLast, Force, DryRun bool
}

// Drain takes a cluster or a Service out of service, and returns the drain as it is stored.
func (f *Fleet) Drain(ctx context.Context, o DrainOrder, progress store.Progress) (record.Drain, error) {
	var drain record.Drain
	o.Since = f.Env.Now().Truncate(time.Second)
	_, err := f.amendDrains(ctx, o, progress, func(ctx context.Context, rec record.Record, own cluster.Own) (record.Record, []consul.Op, error) {
		turn, err := record.DrainTurn(ctx, f.Env.Consul) // before the guard looks at anything
		if err != nil {
			return rec, nil, err
		}
		drain, err = f.guardedDrain(ctx, o, rec, own)
		rec.Drains = rec.Drains.With(drain)
		return rec, turn, cmp.Or(err, checkSize(rec.Drains))
	})
	_, stillDrained := errors.AsType[cluster.StillDrained](err) // StillDrained concerns only earlier drains.
	if err != nil && !stillDrained {
		return record.Drain{}, err
	}
	return drain, nil
}

// Undrained is the outcome of Undrain.
type Undrained struct {
	// Ended is empty if there was no such drain.
	Ended, Remaining record.Drains
	// Waiting says why the checks have not improved yet, or is "".
	Waiting string
}

// Undrain ends a drain.
func (f *Fleet) Undrain(ctx context.Context, o DrainOrder, progress store.Progress) (Undrained, error) {
	var outcome Undrained
	attended, err := f.amendDrains(ctx, o, progress, func(_ context.Context, rec record.Record, own cluster.Own) (record.Record, []consul.Op, error) {
		outcome = Undrained{Remaining: rec.Drains.Without(o.Service)}
		drain, found := rec.Drains.Of(o.Service)
		_, whole := rec.Drains.Of("")
		switch {
		case found && drain.Admin && !o.Admin:
			return rec, nil, status.Errorf(codes.PermissionDenied, "the drain is that of %s, and only an admin may end it", drain.By)
		case found:
			outcome.Ended = record.Drains{drain}
		case whole:
			return rec, nil, status.Errorf(codes.FailedPrecondition,
				"cluster %q is drained as a whole, and %s has no drain of its own; undrain the cluster, after draining the Services that must stay out", o.Cluster, o.Service)
		}
		if found || guard.StillDrained(own.Inventory, outcome.Remaining, o.Service) > 0 { // With a stream, the stream's answer replaces this text.
			outcome.Waiting = "no watcher is connected; the checks stay critical until one sends a snapshot"
		}
		if rec.Silence != nil {
			outcome.Waiting = "the cluster is silent, so --on-stale=auto keeps its checks critical until a watcher sends a snapshot"
		}
		rec.Drains = outcome.Remaining
		return rec, nil, nil
	})
	why, stillDrained := errors.AsType[cluster.StillDrained](err)
	if err != nil && !stillDrained {
		return Undrained{}, err
	}
	if attended {
		outcome.Waiting = string(why)
	}
	return outcome, nil
}

func (f *Fleet) amendDrains(ctx context.Context, o DrainOrder, progress store.Progress, amendment cluster.Amendment) (attended bool, _ error) {
	onStream := func(ctx context.Context, s *Stream, amendment cluster.Amendment) error {
		if o.DryRun {
			return s.PreviewDrains(ctx, amendment, progress)
		}
		return s.AmendDrains(ctx, o.Service, amendment, progress)
	}
	return f.carryOut(ctx, order{clusterID: o.Cluster, amendment: amendment, dryRun: o.DryRun, progress: progress, onStream: onStream})
}

// guardedDrain returns the drain to store for an order. It fails if the drain would leave a Consul name
// dark, which means without a passing instance.
func (f *Fleet) guardedDrain(ctx context.Context, o DrainOrder, rec record.Record, own cluster.Own) (record.Drain, error) {
	drain := o.Drain
	present, found := rec.Drains.Of(o.Service)
	if found && present.By == o.By && cmp.Or(o.Reason, present.Reason) == present.Reason {
		drain.Since, drain.Reason = present.Since, present.Reason // Repeating a drain then rewrites no check.
	}
	switch {
	case found && present.Admin && !o.Admin:
		return present, nil
	case own.Unread != nil && !o.Force:
		return drain, status.Errorf(codes.FailedPrecondition, "cannot tell whether the drain would leave a name with no passing instance, since %v; to drain what can be read, pass --force", own.Unread)
	case !found && o.Service != "" && !own.Has(o.Service) && !o.Force:
		return drain, status.Errorf(codes.NotFound,
			"cluster %q has no instance of the Service %s; check the name or, to drain those that it may get, pass --force", o.Cluster, o.Service)
	}
	if o.Force {
		return drain, nil
	}
	after := rec
	after.Drains = rec.Drains.With(drain)
	// A name that is already dark does not block the drain. With KeepLast it is spared, so that it can recover.
	taken := guard.NamesTaken(own.Instances, rec.Drains, after.Drains)
	maps.DeleteFunc(taken, func(_ string, inService bool) bool { return !inService && !o.KeepLast })
	dark, err := f.darkNames(ctx, record.Entry{Cluster: o.Cluster, Record: after}, slices.Sorted(maps.Keys(taken)))
	if err == nil && len(dark) > 0 && !o.KeepLast {
		err = status.Errorf(codes.FailedPrecondition, "the drain would leave no passing instance anywhere of %s. "+
			"Pass --keep-last to spare these, or --force to drain them too. Kept instances, and those of stale or drained clusters, do not count", someOf(dark))
	}
	return drain.Sparing(dark), err
}

func someOf(names []string) string {
	list := rules.Some(names, maxNamed, len(names))
	if len(names) > maxNamed {
		return list + ", which --keep-last --dry-run lists"
	}
	return list
}

func checkSize(drains record.Drains) error {
	spared := 0
	for _, drain := range drains {
		if drain.SparedIn == "" {
			spared += len(strings.Join(drain.Spared, `","`))
		}
	}
	switch {
	case len(drains.Without("")) > maxDrains:
		return status.Errorf(codes.ResourceExhausted, "a cluster may have drains of %d Services; end some, or drain it as a whole", maxDrains)
	case spared > maxSparedBytes:
		return status.Errorf(codes.ResourceExhausted, "the names that the Services' drains spare take over %d KiB; end some, or drain the cluster as a whole", maxSparedBytes>>10)
	}
	return nil
}
