package sim

import "github.com/rollcall/rollcall/internal/testbed/sim/oracle"

// trafficMutants are searched for only among the seeds that drain and hand over.
var trafficMutants = []mutant{
	{
		"drains take no turns", "writer/internal/fleet/drain.go",
		"return rec, turn, cmp.Or(", "return rec, turn[:0], cmp.Or(", oracle.Guard,
	},
	{
		"the guard ignores the drains of other records", "writer/internal/fleet/drain.go",
		"clusters[entry.Cluster] = entry", "if entry.Cluster != after.Cluster { entry.Drains = nil }; clusters[entry.Cluster] = entry", oracle.Guard,
	},
	{
		"the guard counts on a stale cluster", "writer/internal/plan/drain.go",
		"owner.Err != nil || owner.Stale() ||", "owner.Err != nil ||", oracle.Guard,
	},
	{
		"keep-last spares nothing", "writer/internal/fleet/drain.go",
		"drain.Spared = dark", "", oracle.Guard,
	},
	{
		"a drain removes instances", "writer/internal/plan/decide.go",
		"return in.markChecks(), nil", "return in.end(), nil", oracle.NoGap,
	},
	{
		"a drain misses new instances", "writer/internal/plan/service.go",
		"p = p.under(wanted.Shared.Service, wanted.Name())", `if stored.ID != "" { p = p.under(wanted.Shared.Service, wanted.Name()) }`, oracle.Drained,
	},
	{
		"a drain returns before its checks are written", "writer/internal/cluster/orders.go",
		"for began := time.Now(); err == nil;", "for began := time.Now(); false;", oracle.Drained,
	},
	{
		"nobody finishes an unattended drain", "writer/internal/fleet/unattended.go",
		"len(entry.Drains) > 0 && !entry.DrainsMarked:", "false:", oracle.Drained,
	},
	{
		"an undrain waits for no snapshot", "writer/internal/plan/drain.go",
		"in.Undraining() && !in.snapshotAt.Before(in.endedAt) &&", "in.Undraining() &&", oracle.Health,
	},
	{
		"a hello drops the drains", "writer/internal/fleet/hello.go",
		"entry.Drains,", "nil,", oracle.DrainLasts,
	},
	{
		"a drain expires with its cluster", "writer/internal/cluster/job.go",
		"j.Goal != plan.GoalExpire || !rec.Drains.ByAdmin()", "true", oracle.DrainLasts,
	},
	{
		"a drained record is version 1", "writer/internal/record/fence.go",
		"versionFor(len(next.Drains))", "Version", oracle.Format,
	},
	{
		"outgoing instances go at once", "writer/internal/plan/handover.go",
		"in.Refuses(service) || !in.Described() || !in.overlapping()", "true", oracle.Handover,
	},
	{
		"outgoing instances stay for ever", "writer/internal/plan/handover.go",
		"in.Now.Before(since.Add(in.ReapHold)) || in.outdated()", "true", oracle.Converges,
	},
	{
		"the old cluster takes its ID back", "writer/internal/fleet/hello.go",
		"case entry.Index == 0, entry.Successor == hello.GetClusterUid():",
		"case entry.Index == 0, entry.Successor == hello.GetClusterUid(), entry.Handover.From == hello.GetClusterUid():", oracle.Handover,
	},
	{
		"a hello drops the successor", "writer/internal/fleet/hello.go",
		"entry.Successor,", `"",`, oracle.Handover,
	},
}

func amongTraffic(simulate simulator) simulator {
	return func(s search) (*breach, error) {
		s.trafficOnly = true
		return simulate(s)
	}
}
