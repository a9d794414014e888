package sim

import "github.com/rollcall/rollcall/internal/testbed/sim/oracle"

// keepMutants concern what is kept: the rules, the evidence, bad values and the limit.
var keepMutants = []mutant{
	{
		"a refusal keeps nothing", "writer/internal/keep/rules.go",
		"return i.service.Want.Refused() || ", "return ", oracle.MovesNoTraffic,
	},
	{
		"a frozen namespace is empty", "writer/internal/desired/service.go",
		"return &Service{} //", "return nil //", oracle.MovesNoTraffic,
	},
	{
		"leftovers are removed", "writer/internal/keep/rules.go",
		"return i.Ownerless() }", "return false }", oracle.OnlyItsOwn,
	},
	{
		"adoption ends", "writer/internal/adopt/match.go",
		"case wanted != nil:", "case wanted != nil && stored.ModifyIndex <= began:", oracle.Converges,
	},
	{
		"no address grace", "writer/internal/keep/rules.go",
		"if !s.Want.Unsure() ||", "if true ||", oracle.Grace,
	},
	{
		"a change of kind waits for no replacement", "writer/internal/keep/rules.go",
		"case !changesKind(i) ||", "case true ||", oracle.NoGap,
	},
	{
		"no hold", "internal/rules/hold.go",
		"\tHoldFloor = 10", "\tHoldFloor = 1000", oracle.Hold,
	},
	{
		"a hold ends without a new snapshot", "writer/internal/machine/machine.go",
		"seen.askIf(m.waitsNeedSnapshot())", "if _, end := m.judged.kept.Deadlines(); seen.isDue(end) { Confirmed{seen.Now}.apply(m); return m.prepare() }", oracle.Hold,
	},
	{
		"the hold counts no names", "writer/internal/keep/losses.go",
		" || limits.IsMost(len(lostNames), len(names), j.HoldFloor)", "", oracle.Hold,
	},
	{
		"a later loss inherits a spent deadline", "writer/internal/keep/waits.go",
		"since = j.Now", "since = j.Now; if last := j.table.totals.lastHeld; i.rule.needsSnapshot && !last.IsZero() { since = last }", oracle.Hold,
	},
	{
		"a small loss joins no hold", "writer/internal/keep/table.go",
		"j.holding = !t.totals", "j.holding = false && !t.totals", oracle.Hold,
	},
	{
		"a delta releases a held name", "writer/internal/keep/rules.go",
		"(i.waiting() ||", "(i.waiting() && !i.service.News.emptied ||", oracle.Hold,
	},
	{
		"a blank address is no loss", "writer/internal/keep/losses.go",
		"under.Wanted ||", `under.Folded != "" ||`, oracle.MovesNoTraffic,
	},
	{
		"a check improves without evidence", "writer/internal/plan/status.go",
		"case evidence == Unknown &&", "case false &&", oracle.Health,
	},
	{
		"a pod that is not listed is unknown", "writer/internal/keep/evidence.go",
		"case complete:", "case complete && false:", oracle.NothingDead,
	},
	{
		"a Service that a delta deleted is unknown", "writer/internal/keep/evidence.go",
		"case s.deleted():", "case false:", oracle.NothingDead,
	},
	{
		"a frozen namespace has no pods", "writer/internal/keep/evidence.go",
		"s.Want == nil || !s.Want.Known:", "s.Want == nil:", oracle.MovesNoTraffic,
	},
	{
		"a refusal lists no backends", "watcher/internal/translate/badvalue.go",
		"true, t.backends(nil)", "false, nil", oracle.NothingDead,
	},
	{
		"a shared address lists no backends", "watcher/internal/translate/translate.go",
		"if !arePods(endpoints) {", "if len(endpoints) == 0 {", oracle.NothingDead,
	},
	{
		"a removal that waits has no rejection", "writer/internal/round/queue.go",
		"if q.postponed[service] &&", "if false &&", oracle.AcksAreTrue,
	},
	{
		"the watcher hides a guess", "watcher/internal/translate/translate.go",
		"Guess: t.guessed,", "", oracle.MovesNoTraffic,
	},
	{
		"the writer takes every guess", "writer/internal/desired/service.go",
		`s == nil || s.guess == ""`, "true", oracle.MovesNoTraffic,
	},
	{
		"kept instances have no cap", "writer/internal/limit/limit.go",
		", 2*l.Max-l.Total)", ")", oracle.Limit,
	},
	{
		"kept instances count towards the limit", "writer/internal/limit/limit.go",
		"l.Max-l.Total+l.Kept", "l.Max-l.Total", oracle.Limit,
	},
	{
		"a removal does not wait for its name's additions", "writer/internal/plan/additions.go",
		" || a.names[catalog.Fold(old.Name)]", "", oracle.NoGap,
	},
}
