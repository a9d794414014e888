package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// applyTime is how long each transaction holds the Consul of applySlowly.
const applyTime = 30 * time.Millisecond

// applySlowly has Consul apply one transaction at a time, as a real one does.
func applySlowly(dc *fixture.Consul) {
	applying := make(chan struct{}, 1)
	dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
		applying <- struct{}{}
		defer func() { <-applying }()
		time.Sleep(applyTime)
		return consul.RoundTrip(request)
	})
}

// manyAddresses returns so many addresses, from the nth of a range on.
func manyAddresses(from, count int) (list []string) {
	for n := from; n < from+count; n++ {
		list = append(list, fmt.Sprintf("198.18.%d.%d", n/250, n%250+1))
	}
	return list
}

func sendDelta(t *testing.T, l *Loop, services ...*rollcallv1.ServiceUpdate) (sequence uint64) {
	last, _ := l.Inbox.Received()
	delta := &rollcallv1.Delta{Sequence: last + 1, Services: services}
	fixture.Must(t, l.Inbox.Receive(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Delta{Delta: delta}}))
	return last + 1
}

// replace returns an update that adds some endpoints of a Service and removes others.
func replace(name string, old, next []string) *rollcallv1.ServiceUpdate {
	update := fixture.Service(name, next...)
	update.RemovedEndpoints = fixture.Service(name, old...).GetEndpoints()
	return update
}

func addressesOf(dc *fixture.Consul, name string) (list []string) {
	for _, instance := range dc.State().Services {
		if instance.Name == name {
			list = append(list, instance.Address)
		}
	}
	slices.Sort(list)
	return list
}

func TestASmallChangeOvertakesBulkWork(t *testing.T) {
	big, small := fixture.Service("big", manyAddresses(0, 600)...), replace("web", []string{"192.0.2.1"}, []string{"192.0.2.2"})
	for name, send := range map[string]func(*testing.T, *Loop, *fixture.Consul) uint64{
		"in the same delta": func(t *testing.T, l *Loop, _ *fixture.Consul) uint64 { return sendDelta(t, l, big, small) },
		"in a later delta": func(t *testing.T, l *Loop, dc *fixture.Consul) uint64 {
			sendDelta(t, l, big)
			for time.Sleep(time.Millisecond); len(addressesOf(dc, "big")) == 0; {
				time.Sleep(applyTime)
			}
			return sendDelta(t, l, small)
		},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			l, _ := startLoop(t, newEnv(dc), namedNode(), fixture.Service("web", "192.0.2.1"))
			applySlowly(dc)
			sequence := send(t, l, dc)
			time.Sleep(6*applyTime + time.Millisecond) // those in flight, the addition and the removal
			fixture.Equal(t, "the small Service", addressesOf(dc, "web"), []string{"192.0.2.2"})
			fixture.Equal(t, "acked before the bulk is written", l.Report.Status().Acked, 1)
			fixture.Must(t, l.Report.AwaitAck(t.Context(), sequence))
			fixture.Equal(t, "instances of the large Service", len(addressesOf(dc, "big")), 600)
		})
	}
}

func TestARemovalDoesNotOvertakeWhatReplacesItUnderItsName(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, _ := startLoop(t, newEnv(dc), namedNode(), fixture.Service("web", "192.0.2.1"))
		applySlowly(dc)
		successor := fixture.Service("web", manyAddresses(0, 300)...)
		successor.Service = "shop/web-v2"
		removal := &rollcallv1.ServiceUpdate{Service: "shop/web", State: &rollcallv1.ServiceUpdate_Removal{Removal: &rollcallv1.Removal{}}}
		for sequence := sendDelta(t, l, successor, removal); l.Report.Status().Acked < sequence; time.Sleep(applyTime) {
			if now := addressesOf(dc, "web"); len(now) < 300 && !slices.Contains(now, "192.0.2.1") {
				t.Fatalf("the old instance has gone with %d of its replacements written", len(now))
			}
		}
		fixture.Equal(t, "instances", len(addressesOf(dc, "web")), 300)
	})
}

func TestChurnFasterThanConsulStillGetsItsRemovalsAndAcks(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, _ := startLoop(t, newEnv(dc), namedNode(), fixture.Service("big", manyAddresses(0, 140)...))
		applySlowly(dc)
		for n := 0; l.Report.Status().Acked == 1; n++ {
			if n == 100 {
				t.Fatalf("no ack, and %d instances where 140 are wanted", len(addressesOf(dc, "big")))
			}
			sendDelta(t, l, replace("big", manyAddresses(140*n, 140), manyAddresses(140*(n+1), 140)))
			time.Sleep(applyTime)
		}
	})
}

// limitTo lowers the limit of the loops that a test starts.
func limitTo(t *testing.T, instances int) {
	usual := limits
	limits.MaxInstances = instances
	t.Cleanup(func() { limits = usual })
}

func awaitInstances(dc *fixture.Consul, name string, atLeast int) {
	for time.Sleep(time.Millisecond); len(addressesOf(dc, name)) < atLeast; {
		time.Sleep(applyTime)
	}
}

func TestAServiceThatFitsAgainIsFinishedAfterAPause(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		limitTo(t, 610)
		old := manyAddresses(1000, 20)
		l, _ := startLoop(t, newEnv(dc), namedNode(), fixture.Service("old", old...), fixture.Service("big", manyAddresses(0, 600)...))
		fixture.Equal(t, "rejections at the limit", len(l.Report.Rejections()), 1)
		applySlowly(dc)
		sendDelta(t, l, replace("old", old[1:], nil))
		awaitInstances(dc, "big", 1)
		fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, fixture.Service("web", "192.0.2.1"))))
		fixture.Equal(t, "instances", len(addressesOf(dc, "big")), 600)
		fixture.Equal(t, "rejections", len(l.Report.Rejections()), 0)
	})
}

func TestAPauseTakesNoClusterPastItsLimit(t *testing.T) {
	for name, test := range map[string]struct{ atFirst, meanwhile []string }{
		"a Service that was over it":      {manyAddresses(1000, 700), nil},
		"a Service that grows in a pause": {manyAddresses(1000, 400), manyAddresses(1400, 100)},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			limitTo(t, 400)
			old := manyAddresses(0, 400)
			l, _ := startLoop(t, newEnv(dc), namedNode(), fixture.Service("big", old...))
			applySlowly(dc)
			sendDelta(t, l, replace("big", old, test.atFirst))
			awaitInstances(dc, "big", 401)
			fixture.Must(t, l.Report.AwaitAck(t.Context(), sendDelta(t, l, fixture.Service("big", test.meanwhile...))))
			fixture.Equal(t, "instances", len(addressesOf(dc, "big")), 400)
		})
	}
}

func TestASnapshotMovesTrafficBeforeItRewritesTags(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		api := fixture.Service("api", manyAddresses(0, 600)...)
		env := newEnv(dc)
		l, _ := startLoop(t, env, namedNode(), api, fixture.Service("web", "192.0.2.1"))
		applySlowly(dc)
		api = fixture.Service("api", manyAddresses(0, 600)...)
		api.GetDefinition().Tags = []string{"k8s", "new"}
		web, planned := fixture.Service("web", "192.0.2.2"), desired.NewInbox(limits)
		sendSnapshot(t, planned, 1, api, web)
		snapshot, _ := planned.Drain()
		entry, err := record.Read(t.Context(), env.Consul, "east")
		fixture.Must(t, err)
		preview, err := PreviewSnapshot(t.Context(), env, entry.Record, namedNode(), limits, func() (desired.Update, error) { return snapshot, nil })
		fixture.Must(t, err)
		fixture.Equal(t, "changes in a dry run", len(preview.Changes), 602)

		sendSnapshot(t, l.Inbox, 2, api, web)
		time.Sleep(2*applyTime + time.Millisecond)
		fixture.Equal(t, "the Service whose pod was replaced", addressesOf(dc, "web"), []string{"192.0.2.2"})
		fixture.Must(t, l.Report.AwaitAck(t.Context(), 2))
	})
}

func TestBulkWorkStillGivesWayAfterItsUrgentPartHasPaused(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		web := fixture.Service("web", "192.0.2.1")
		l, _ := startLoop(t, newEnv(dc), fixture.Hello(), web, fixture.Service("a", manyAddresses(0, 100)...), fixture.Service("b", manyAddresses(0, 100)...))
		applySlowly(dc)
		sendSnapshot(t, l.Inbox, 2, web, fixture.Service("big", manyAddresses(0, 1500)...),
			fixture.Service("a", manyAddresses(100, 100)...), fixture.Service("b", manyAddresses(100, 100)...))
		time.Sleep(applyTime / 2)
		sendDelta(t, l, replace("web", []string{"192.0.2.1"}, []string{"192.0.2.2"}))
		awaitInstances(dc, "big", 700)
		sendDelta(t, l, replace("web", []string{"192.0.2.2"}, []string{"192.0.2.3"}))
		time.Sleep(8 * applyTime)
		fixture.Equal(t, "the small Service", addressesOf(dc, "web"), []string{"192.0.2.3"})
	})
}

func TestARemovalThatFailsItsTransactionHoldsBackNoAddition(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		l, _ := startLoop(t, newEnv(dc), fixture.Hello(), fixture.Service("web", "192.0.2.1"))
		dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			body, err := io.ReadAll(request.Body)
			if err != nil || bytes.Contains(body, []byte(`{"Service":{"Verb":"delete-cas"`)) {
				return nil, errors.New("the connection broke")
			}
			request.Body = io.NopCloser(bytes.NewReader(body))
			return consul.RoundTrip(request)
		})
		sendDelta(t, l, replace("web", []string{"192.0.2.1"}, []string{"192.0.2.2"}))
		time.Sleep(time.Minute)
		fixture.Equal(t, "addresses", addressesOf(dc, "web"), []string{"192.0.2.1", "192.0.2.2"})
	})
}
