package cluster

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	auditPeriod = 7500 * time.Millisecond
	// largeCatalog is said to the surveyor, so that it spreads the sweep.
	largeCatalog = 50_000
)

// surveys returns a function that lets a period pass, and has the loops audit.
func surveys(t *testing.T, env *Env, instances int, loops ...*Loop) (next func()) {
	surveyor := store.Surveyor{Env: env.Env, Period: auditPeriod}
	return func() {
		time.Sleep(auditPeriod - time.Second)
		survey, err := surveyor.Next(t.Context(), instances)
		fixture.Must(t, err)
		for _, l := range loops {
			l.Events.Audit(survey)
		}
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

type readCounts struct{ indexes, instances, checks atomic.Int32 }

func (c *readCounts) take() [3]int32 {
	return [3]int32{c.indexes.Swap(0), c.instances.Swap(0), c.checks.Swap(0)}
}

// countReads counts the reads of nodes, and makes each take a moment.
func countReads(dc *fixture.Consul) *readCounts {
	var counts readCounts
	dc.Break("/v1/", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
		switch path := request.URL.Path; {
		case strings.Contains(path, "/node-services/") && request.URL.Query().Has("filter"):
			counts.indexes.Add(1)
		case strings.Contains(path, "/node-services/"):
			counts.instances.Add(1)
		case strings.Contains(path, "/health/node/") && !strings.HasSuffix(path, "probe"):
			counts.checks.Add(1)
		}
		time.Sleep(time.Millisecond)
		return consul.RoundTrip(request)
	})
	return &counts
}

func setCheck(t *testing.T, dc *fixture.Consul, verb string, check model.Check) {
	fixture.Must(t, dc.Edit(model.Op{Check: &model.CheckOp{Verb: verb, Check: check}}))
}

func statuses(dc *fixture.Consul) map[string]string {
	all := map[string]string{}
	for _, check := range dc.State().Checks {
		all[check.ID] = check.Status + ": " + check.Output
	}
	return all
}

func TestASpreadSweepDelaysNoRepairOfAStatus(t *testing.T) {
	for name, test := range map[string]struct {
		ready        bool
		verb, status string
		surveys      int
	}{
		"passing made critical":        {true, "set", "critical", 1},
		"passing made warning":         {true, "set", "warning", 1},
		"critical made passing":        {false, "set", "passing", 1},
		"critical deleted":             {false, "delete", "", 1},
		"passing deleted":              {true, "delete", "", 7},
		"passing given another output": {true, "set", "passing", 7},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			env, hello, web := newEnv(dc), fixture.Hello(), fixture.Service("web", manyAddresses(0, 20)...)
			hello.NodeCapacity = 1
			for _, endpoint := range web.GetEndpoints() {
				endpoint.Ready = test.ready
			}
			l, _ := startLoop(t, env, hello, web)
			audit, want := surveys(t, env, largeCatalog, l), statuses(dc)
			for range 9 {
				audit()
			}
			for _, check := range dc.State().Checks {
				if check.ServiceID != "" {
					check.Status, check.Output = test.status, "edited"
					setCheck(t, dc, test.verb, check)
				}
			}
			for range test.surveys {
				audit()
			}
			fixture.Equal(t, "checks", statuses(dc), want)
		})
	}
}

func TestASpreadSweepReadsEachNodesChecksOnceAndThenRests(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		env, hello := newEnv(dc), fixture.Hello()
		hello.NodeCapacity = 1
		dc.Register("vm")
		l, _ := startLoop(t, env, hello, fixture.Service("web", manyAddresses(0, 20)...))
		audit := surveys(t, env, largeCatalog, l)
		for range 9 {
			audit()
		}
		reads := countReads(dc)
		setCheck(t, dc, "set", model.Check{Node: "vm", ID: "disk", Status: "critical"})
		audit()
		if first := reads.checks.Load(); first > 10 {
			t.Errorf("the first survey had the checks of %d of 20 nodes read", first)
		}
		for range 6 {
			audit()
		}
		counts := reads.take()
		fixture.Equal(t, "reads of instances and of checks in a minute", counts[1:], []int32{0, 20})
		audit()
		fixture.Equal(t, "reads after that", reads.take(), [3]int32{})
	})
}

func TestClustersOnOneNodeShareItsClaimAndItsReads(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		env, reads := newEnv(dc), countReads(dc)
		loops := make([]*Loop, 20)
		for i := range loops {
			hello := namedNode()
			hello.ClusterId = fmt.Sprint("cluster-", i)
			loops[i], _ = runLoop(t, env, hello, fixture.Service("web", manyAddresses(i, 1)...))
		}
		began := time.Now()
		for _, l := range loops {
			fixture.Must(t, l.Report.AwaitAck(t.Context(), 1))
		}
		if took := time.Since(began); took > 2*stepBackoff.First+20*3*time.Millisecond {
			t.Errorf("joining took %v, so some cluster has backed off", took)
		}
		audit := surveys(t, env, 0, loops...)
		audit()
		reads.take()
		dc.Register("shared", fixture.Marked("cluster-3", "shop/stray", "1"))
		audit()
		fixture.Equal(t, "reads of the index, the instances and the checks", reads.take(), [3]int32{1, 1, 1})
		fixture.Equal(t, "instances", len(dc.State().Services), 20)
	})
}

func namedNode() *rollcallv1.Hello {
	hello := fixture.Hello()
	hello.NodeName = "shared"
	return hello
}

// survey has a loop audit at once, and gives it a second for that.
func survey(t *testing.T, surveyor *store.Surveyor, instances int, l *Loop) {
	next, err := surveyor.Next(t.Context(), instances)
	fixture.Must(t, err)
	l.Events.Audit(next)
	time.Sleep(time.Second)
}

// sweptLoop returns a loop with 20 nodes, whose sweep is spread and at rest.
func sweptLoop(t *testing.T, dc *fixture.Consul, period time.Duration) (*Loop, *store.Surveyor) {
	env, hello := newEnv(dc), fixture.Hello()
	hello.NodeCapacity = 1
	l, _ := startLoop(t, env, hello, fixture.Service("web", manyAddresses(0, 20)...))
	surveyor := &store.Surveyor{Env: env.Env, Period: period}
	for range 2 * time.Minute / period {
		time.Sleep(period - time.Second)
		survey(t, surveyor, largeCatalog, l)
	}
	return l, surveyor
}

func editChecks(t *testing.T, dc *fixture.Consul, verb string, edit func(*model.Check)) {
	for _, check := range dc.State().Checks {
		if check.ServiceID != "" {
			edit(&check)
			setCheck(t, dc, verb, check)
		}
	}
}

func TestASpreadSweepIsFinishedWhenTheWriterHasBecomeSmall(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, surveyor := sweptLoop(t, dc, auditPeriod)
		want := statuses(dc)
		// Only one check goes, and not from a node whose turn is next: its repair would start another sweep.
		next, err := surveyor.Next(t.Context(), largeCatalog)
		fixture.Must(t, err)
		l.Events.Audit(next)
		next = &store.Survey{Number: next.Number + 1, Spread: next.Spread}
		checks := slices.Collect(maps.Values(dc.State().Checks))
		i := slices.IndexFunc(checks, func(c model.Check) bool { return c.ServiceID != "" && !next.Sweeps(c.Node, next.Number-1) })
		time.Sleep(time.Second)
		setCheck(t, dc, "delete", checks[i])
		survey(t, surveyor, largeCatalog, l)
		fixture.Equal(t, "checks before the node's turn", len(statuses(dc)), len(want)-1)
		survey(t, surveyor, 20, l)
		fixture.Equal(t, "checks", statuses(dc), want)
	})
}

func TestSlowSurveysDoNotStretchTheSweepPastAMinute(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		const period = 1500 * time.Millisecond
		l, surveyor := sweptLoop(t, dc, period)
		want := statuses(dc)
		editChecks(t, dc, "delete", func(*model.Check) {})
		for edited := time.Now(); time.Since(edited) < time.Minute; {
			time.Sleep(period) // and a second for each survey
			survey(t, surveyor, largeCatalog, l)
		}
		fixture.Equal(t, "checks", statuses(dc), want)
	})
}

func TestAStatusSetUnderAnIDInAnotherCaseDoesNotWaitForTheSweep(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, surveyor := sweptLoop(t, dc, auditPeriod)
		editChecks(t, dc, "set", func(check *model.Check) { check.ID, check.Status = strings.ToUpper(check.ID), "critical" })
		survey(t, surveyor, largeCatalog, l)
		for id, status := range statuses(dc) {
			if strings.HasPrefix(status, "critical") {
				t.Fatalf("check %s is still %s", id, status)
			}
		}
	})
}

func TestAnAuditSharesNoReadFromBeforeItsSurveysStamp(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		env := newEnv(dc)
		l, _ := startLoop(t, env, namedNode(), fixture.Service("web", "192.0.2.1"))
		surveyor := &store.Surveyor{Env: env.Env, Period: auditPeriod}
		time.Sleep(time.Second)
		dc.Break("/v1/catalog", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/services") {
				time.Sleep(100 * time.Millisecond) // The survey's question is slow to arrive,
			} else if !request.URL.Query().Has("filter") {
				defer time.Sleep(500 * time.Millisecond) // and a node's answer is slow to return.
			}
			return consul.RoundTrip(request)
		})
		go func() {
			time.Sleep(10 * time.Millisecond)
			_, _ = store.NewReader(env.Env, "west", record.Adoption{}).Read(t.Context(), "shared")
		}()
		time.AfterFunc(50*time.Millisecond, func() { dc.Register("shared", fixture.Marked("east", "shop/stray", "1")) })
		for range 3 {
			survey(t, surveyor, 0, l)
			time.Sleep(auditPeriod)
		}
		fixture.Equal(t, "instances", len(dc.State().Services), 1)
	})
}

func TestAnEditDoesNotWaitForTheSweepIfItsCheckIsWrittenDuringTheRead(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		env := newEnv(dc)
		l, _ := startLoop(t, env, namedNode(), fixture.Service("web", "192.0.2.1"))
		surveyor := &store.Surveyor{Env: env.Env, Period: auditPeriod}
		for swept := false; !swept; time.Sleep(time.Second) { // The node's next turn is then far off.
			next, err := surveyor.Next(t.Context(), largeCatalog)
			fixture.Must(t, err)
			l.Events.Audit(next)
			swept = next.Sweeps("shared", next.Number-1)
		}
		for _, instance := range dc.State().Services {
			if instance.Name == "web" {
				instance.Address = "203.0.113.1"
				dc.Register("shared", instance)
			}
		}
		dc.Break("/v1/health/node/shared", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			dc.Mend()
			unready := fixture.Service("web", "192.0.2.1")
			unready.GetEndpoints()[0].Ready = false
			fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, unready)))
			return consul.RoundTrip(request)
		})
		survey(t, surveyor, largeCatalog, l)
		fixture.Equal(t, "acked during the read", l.Report.Status().Acked, 2)
		survey(t, surveyor, largeCatalog, l)
		fixture.Equal(t, "addresses", addressesOf(dc, "web"), []string{"192.0.2.1"})
	})
}

func TestACheckWrittenAfterASurveyIsNoReasonToReadItsNode(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, surveyor := sweptLoop(t, dc, auditPeriod)
		next, err := surveyor.Next(t.Context(), largeCatalog)
		fixture.Must(t, err)
		unready := fixture.Service("web", manyAddresses(0, 20)...)
		for _, endpoint := range unready.GetEndpoints() {
			endpoint.Ready = false
		}
		fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, unready)))
		reads := countReads(dc)
		l.Events.Audit(next)
		time.Sleep(time.Second)
		if read := reads.instances.Load(); read > 10 {
			t.Errorf("%d of 20 nodes were read, which is more than the sweep's share", read)
		}
	})
}

// surveyBesideABusyCluster has a loop audit after another cluster has used up what a survey affords.
func surveyBesideABusyCluster(t *testing.T, surveyor *store.Surveyor, l *Loop) {
	time.Sleep(auditPeriod - time.Second)
	next, err := surveyor.Next(t.Context(), largeCatalog)
	fixture.Must(t, err)
	others := &catalog.Node{Reading: catalog.Reading{Own: map[string]*catalog.Stored{}}}
	for n := range 10_000 {
		others.Own[fmt.Sprint(n)] = nil
	}
	fixture.Equal(t, "another cluster's node is read", next.Affords(others), true)
	l.Events.Audit(next)
	time.Sleep(time.Second)
}

func TestWrittenNodesThatASurveyCannotAffordWaitForTheSweep(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, surveyor := sweptLoop(t, dc, auditPeriod)
		fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, replace("web", manyAddresses(0, 20), manyAddresses(100, 20)))))
		reads := countReads(dc)
		surveyBesideABusyCluster(t, surveyor, l)
		if read := reads.instances.Load(); read > 20 {
			t.Errorf("%d of 40 nodes were read, which is more than the sweep's share", read)
		}
		for range 6 {
			surveyBesideABusyCluster(t, surveyor, l)
		}
		fixture.Equal(t, "old and new nodes read within a minute", reads.instances.Load(), 40)
	})
}

func TestOneOutsideEditHasAllWrittenNodesRead(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, surveyor := sweptLoop(t, dc, auditPeriod)
		fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, replace("web", manyAddresses(0, 20), manyAddresses(100, 20)))))
		want := addressesOf(dc, "web")
		for key, instance := range dc.State().Services {
			if instance.Name == "web" {
				instance.Address = "203.0.113.1"
				dc.Register(key.Node, instance)
			}
		}
		for range 2 { // The first one's sweep finds some of the edits.
			surveyBesideABusyCluster(t, surveyor, l)
		}
		fixture.Equal(t, "addresses", addressesOf(dc, "web"), want)
	})
}
