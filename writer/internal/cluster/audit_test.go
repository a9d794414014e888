package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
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
