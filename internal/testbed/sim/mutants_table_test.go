package sim

import "github.com/rollcall/rollcall/internal/testbed/sim/oracle"

var mutants = []mutant{
	{
		"no fence", "writer/internal/store/store.go",
		"plan.Cut(s.fence.Guard(),", `plan.Cut(consul.GuardKey("rollcall/clusters/"+s.Cluster+"/absent", 0),`, oracle.OneAuthor,
	},
	{
		"no new fence after a timeout", "writer/internal/store/store.go",
		"case !rolledBack || slices.ContainsFunc(", "case rolledBack && slices.ContainsFunc(", oracle.OneAuthor,
	},
	{
		"no ownership filter", "writer/internal/catalog/reading.go",
		"return instance.Meta[MetaCluster] == cluster", "return true", oracle.OnlyItsOwn,
	},
	{
		"the writer acts on an incomplete snapshot", "writer/internal/desired/inbox.go",
		"return in.snapshot.add(message.SnapshotChunk)",
		"in.mu.Lock(); in.state, in.replaced, in.since = newState(in.limits), in.sequence+1, time.Now(); in.mu.Unlock();" +
			"select { case in.news <- struct{}{}: default: }; return in.snapshot.add(message.SnapshotChunk)",
		oracle.NoGap,
	},
	{
		"the watcher sends a snapshot before it has listed", "watcher/internal/mirror/run.go",
		"for range resources {", "for range resources[:0] {", oracle.NoGap,
	},
	{
		"removals do not wait for additions", "writer/internal/plan/plan.go",
		"case lacksAdditions[service]:", "case false:", oracle.NoGap,
	},
	{
		"no diff", "writer/internal/plan/service.go",
		"if old.Digest == wanted.Digest {", "if false {", oracle.NoChurn,
	},
	{
		"a snapshot is acked before it is written", "writer/internal/cluster/loop.go",
		"l.Report.setReceived(update)", "l.Report.setReceived(update); l.Report.ack(0, nil)", oracle.AcksAreTrue,
	},
	{
		"a refusal fails the whole batch", "writer/internal/store/store.go",
		"a.batch.Blame(rollback); fenced {", "a.batch.Blame(rollback); fenced && false {", oracle.ContainsFaults,
	},
	{
		"no audit", "writer/internal/cluster/audit.go",
		"a.next.probe = probe", "", oracle.Converges,
	},
	{
		"a write keeps the node's hash", "writer/internal/catalog/inventory.go",
		"node.Sum = consul.Sum{}", "", oracle.Converges,
	},
	{
		"a renewal does not stop an expiry", "writer/internal/cluster/events.go",
		"!e.Renewed().After(last)", "true", oracle.Lease,
	},
	{
		"a lost record loses its nodes", "writer/internal/fleet/hello.go",
		"if entry.Index != 0 {", "if true {", oracle.AcksAreTrue,
	},
	{
		"no hold", "writer/internal/plan/hold.go",
		"const holdFloor = 10", "const holdFloor = 1000", oracle.Hold,
	},
}
