package fleet

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// guardReads is how many names or nodes the guard reads at once.
const guardReads = 4

// darkNames returns the names that would have no serving instance if after were the cluster's record. The
// names are folded, and the result is sorted.
func (f *Fleet) darkNames(ctx context.Context, after record.Entry, names []string) ([]string, error) {
	entries, _, err := record.List(ctx, f.Env.Consul, 0, 0)
	if err != nil {
		return nil, err
	}
	clusters := guard.FleetOf(append(entries, after))
	var known map[string]bool
	if len(names) > fewNames {
		if known, err = servedByNode(ctx, f.Env.Consul, clusters, after, names); err != nil {
			return nil, err
		}
	}
	var dark, unknown []string
	for _, name := range names {
		if served, isKnown := known[name]; !isKnown {
			unknown = append(unknown, name)
		} else if !served {
			dark = append(dark, name)
		}
	}
	more, err := unserved(ctx, unknown, func(ctx context.Context, name string) (bool, error) { return f.isServed(ctx, name, clusters) })
	return slices.Sorted(slices.Values(append(dark, more...))), err
}

// unserved asks about some names at once, and returns those that are not served, in the same order.
func unserved(ctx context.Context, names []string, isServed func(context.Context, string) (bool, error)) ([]string, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(guardReads)
	dark := make([]string, len(names))
	for i, name := range names {
		contain.Go(group, func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			served, err := isServed(ctx, name)
			if !served {
				dark[i] = name
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(dark, func(name string) bool { return name == "" }), err
}

// isServed fails if ACLs may hide instances, because both draining and sparing the name would be a guess.
func (f *Fleet) isServed(ctx context.Context, name string, clusters guard.Fleet) (bool, error) {
	if !consul.Listable(name) {
		return false, nil
	}
	members, sight, err := f.Env.Consul.PassingMembers(ctx, name)
	if err != nil || clusters.Serves(members) {
		return err == nil, err
	}
	whole := false
	if !sight.Filtered {
		whole, err = f.Env.Consul.MayRead(ctx, name)
	}
	if err == nil && !whole {
		err = status.Errorf(codes.FailedPrecondition,
			"Consul's ACLs may be hiding instances of %q, so it is unknown whether any would pass; give the writer's token %s, or pass --force", name, consul.ImportRights)
	}
	return false, err
}
