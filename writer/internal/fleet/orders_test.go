package fleet

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/record"
)

func drain(t *testing.T, f *Fleet, o DrainOrder) {
	t.Helper()
	_, err := f.Drain(t.Context(), o, noProgress)
	fixture.Must(t, err)
}

func forced(id string) DrainOrder {
	o := drainOf(id)
	o.Force = true
	return o
}

func TestARestoreUndoesNoDrainOrUndrain(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		blue, green := join(t, f, helloOf("blue"), pods("web", 1)), join(t, f, helloOf("green"), pods("web", 1))
		drain(t, f, drainOf("green"))
		backup := dc.State()
		time.AfterFunc(time.Second, func() { green.snapshot(pods("web", 1)) })
		_, err := f.Undrain(t.Context(), drainOf("green"), noProgress)
		fixture.Must(t, err)
		drain(t, f, drainOf("blue"))
		blue.kill()
		synctest.Wait()

		dc.Restore(backup)
		time.Sleep(25 * time.Second)
		fixture.Equal(t, "put back", []string{recordOf(t, f, "blue").Seen.PutBack, recordOf(t, f, "green").Seen.PutBack},
			[]string{"the drain of the cluster", "the undrain of the cluster"})
		join(t, f, helloOf("green"), pods("web", 1))
		expectPassing(t, dc, "after the restore", "green web")
	})
}

func TestAnUndrainIsPutBackBeforeADrain(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		join(t, f, helloOf("blue"), pods("web", 1)).kill()
		green := join(t, f, helloOf("green"), pods("web", 1))
		drain(t, f, drainOf("green"))
		backup := dc.State()
		time.AfterFunc(time.Second, func() { green.snapshot(pods("web", 1)) })
		_, err := f.Undrain(t.Context(), drainOf("green"), noProgress)
		fixture.Must(t, err)
		drain(t, f, drainOf("blue"))

		dc.Restore(backup)
		hello := make(chan error, 1)
		go func() {
			_, err := f.takeForStream(t.Context(), helloOf("blue"), "blue")
			hello <- err
		}()
		time.Sleep(3 * time.Second)
		fixture.Equal(t, "blue's drains while green's is in force", recordOf(t, f, "blue").Drains, nil)
		join(t, f, helloOf("green"), pods("web", 1))
		fixture.Must(t, <-hello)
		fixture.Equal(t, "blue's drains afterwards", len(recordOf(t, f, "blue").Drains), 1)
	})
}

func TestARestoreUndoesNoHandover(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{ReapHold: time.Hour})
		join(t, f, helloOf("east"), fixture.Service("web", "192.0.2.1"))
		backup, rebuilt := dc.State(), helloOf("east")
		rebuilt.ClusterUid = "rebuilt"
		_, err := f.Handover(t.Context(), "east", "rebuilt", false)
		fixture.Must(t, err)
		join(t, f, rebuilt, fixture.Service("web", "192.0.2.2"))
		time.Sleep(time.Second)

		dc.Restore(backup)
		_, err = f.takeForStream(t.Context(), helloOf("east"), "old")
		fixture.Equal(t, "the old cluster's hello", status.Code(err), codes.AlreadyExists)
		join(t, f, rebuilt, fixture.Service("web", "192.0.2.2"))
		for _, instance := range dc.State().Services {
			fixture.Equal(t, "address", instance.Address, "192.0.2.2")
		}
	})
}

func TestAWipeEndsNoDrainButAPurgeDoes(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		empty, f := dc.State(), start(t, dc, Config{})
		join(t, f, helloOf("east"), pods("web", 1))
		drain(t, f, forced("east"))
		time.Sleep(time.Second)
		dc.Restore(empty)
		time.Sleep(15 * time.Second)
		east := join(t, f, helloOf("east"), pods("web", 1))
		expectPassing(t, dc, "after a wipe")

		east.kill()
		time.Sleep(time.Second)
		fixture.Must(t, f.End(t.Context(), "east", "", cluster.Job{Goal: cluster.Purge}, func() {}, nil))
		join(t, f, helloOf("east"), pods("web", 1))
		time.Sleep(time.Minute)
		expectPassing(t, dc, "after a purge", "east web")
	})
}

func TestARestoreFromBeforeAClustersRecordEndsNoDrain(t *testing.T) {
	for _, pause := range []time.Duration{0, 15 * time.Second} {
		fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
			f := start(t, dc, Config{})
			join(t, f, helloOf("west"), pods("web", 1))
			backup := dc.State()
			join(t, f, helloOf("east"), pods("web", 1))
			drain(t, f, drainOf("east"))
			time.Sleep(time.Second)

			dc.Restore(backup)
			join(t, f, helloOf("west"), pods("web", 1)) // So no index is lower than before.
			time.Sleep(pause)
			join(t, f, helloOf("east"), pods("web", 1))
			expectPassing(t, dc, "after the restore", "west web")
		})
	}
}

func TestOrdersActOnTheNodesThatCanBeRead(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f, hello := start(t, dc, Config{ReapHold: time.Hour}), helloOf("east")
		hello.NodeCapacity, hello.Lease.OnStale = 12, rollcallv1.StaleAction_STALE_ACTION_CRITICAL
		var jobs []*rollcallv1.ServiceUpdate
		for i := range 11 {
			jobs = append(jobs, pods(fmt.Sprint("job-", i), 1))
		}
		rest := []*rollcallv1.ServiceUpdate{pods("web", 1), pods("zoo", 1)} // zoo goes to the second node.
		join(t, f, hello, append(jobs, rest...)...).snapshot(rest...)
		dc.Break("/v1/catalog/node-services/k8s-sync-east--2", fixture.Answer(http.StatusInternalServerError, "no"))
		east := join(t, f, hello, rest...)
		time.Sleep(time.Second)

		const partly = "in force on the nodes that can be read"
		fixture.Says(t, east.Reap(t.Context(), false, noProgress), partly)
		expectPassing(t, dc, "after a reap", "east web", "east--2 zoo")
		_, err := f.Drain(t.Context(), drainOf("east"), noProgress)
		fixture.Says(t, err, "pass --force")
		_, err = f.Drain(t.Context(), forced("east"), noProgress)
		fixture.Says(t, err, partly)
		expectPassing(t, dc, "after a drain", "east--2 zoo")

		time.AfterFunc(time.Second, func() { east.snapshot(rest...) })
		_, err = f.Undrain(t.Context(), drainOf("east"), noProgress)
		fixture.Says(t, err, partly)
		expectPassing(t, dc, "after an undrain", "east web", "east--2 zoo")

		east.kill()
		time.Sleep(time.Minute)
		expectPassing(t, dc, "once it is stale", "east--2 zoo")
	})
}

func TestAReapInAFailingLoopWaitsForReplacements(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{ReapHold: time.Hour})
		var before, renamed []*rollcallv1.ServiceUpdate
		for i := range 11 {
			before, renamed = append(before, pods(fmt.Sprint("s", i), 1)), append(renamed, pods(fmt.Sprint("s", i), 1))
			renamed[i].GetDefinition().ConsulName += "-shop"
		}
		east := join(t, f, helloOf("east"), before...)
		dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			body, _ := io.ReadAll(request.Body)
			if request.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("-shop")) {
				return fixture.Answer(http.StatusInternalServerError, "no")(request, consul)
			}
			return consul.RoundTrip(request)
		})
		east.snapshot(renamed...)
		time.Sleep(time.Second)
		fixture.Says(t, east.Reap(t.Context(), false, noProgress), "stay until the cluster syncs")
		fixture.Equal(t, "instances", len(dc.State().Services), 11)
	})
}

func slowly(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
	select {
	case <-time.After(100 * time.Millisecond):
	case <-request.Context().Done():
	}
	return consul.RoundTrip(request)
}

func TestADrainGoesAheadOfBulkWork(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		east := join(t, f, helloOf("east"), pods("web", 1))
		dc.Break("/v1/txn", slowly)
		east.snapshot(pods("web", 1), pods("batch", 3000))
		time.Sleep(500 * time.Millisecond)
		o := forced("east")
		o.Service = "shop/web"
		drain(t, f, o)
		expectPassing(t, dc, "after the drain", "east batch")
		if written := len(dc.State().Services); written > 1500 {
			t.Errorf("the drain has waited for %d additions", written)
		}
	})
}

func TestAGuardSeesANameThatComesWhileItReads(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		join(t, f, helloOf("west"), pods("web", 1))
		east := join(t, f, helloOf("east"), pods("web", 1))
		dc.Break("/v1/health/service/", slowly)
		time.AfterFunc(10*time.Millisecond, func() { east.snapshot(pods("web", 1), pods("db", 1)) })
		_, err := f.Drain(t.Context(), drainOf("east"), noProgress)
		fixture.Says(t, err, "no passing instance anywhere of db")
	})
}

func TestAGuardDelaysNoDeltaAndStopsWithItsCaller(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		east := join(t, f, helloOf("east"), pods("web", 1))
		dc.Break("/v1/health/service/", func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			_, err := f.Drain(ctx, drainOf("east"), noProgress)
			ended <- err
		}()
		synctest.Wait()
		east.snapshot(pods("web", 1), pods("db", 1))
		expectPassing(t, dc, "during the guard", "east db", "east web")
		cancel()
		fixture.Is(t, <-ended, context.Canceled)
		fixture.Equal(t, "drains", recordOf(t, f, "east").Drains, nil)
	})
}

func TestADrainSparesAsManyNamesAsTheClusterHas(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		var services []*rollcallv1.ServiceUpdate
		for i := range 700 {
			service := pods(fmt.Sprint("s", i), 1)
			service.GetDefinition().ConsulName = fmt.Sprint(strings.Repeat("n", 200), i)
			services = append(services, service)
		}
		join(t, f, helloOf("east"), services...).kill()
		o := drainOf("east")
		o.KeepLast = true
		synctest.Wait()
		drain(t, f, o)
		entry := recordOf(t, f, "east")
		fixture.Equal(t, "version, spared and passing", []int{entry.Version, len(entry.Drains[0].Spared), len(passing(dc))}, []int{3, 700, 700})
		if size := len(dc.State().Pairs["rollcall/clusters/east"].Value); size > record.MaxInlineSpared {
			t.Errorf("the record has %d bytes", size)
		}

		_, err := f.Undrain(t.Context(), o, noProgress)
		fixture.Must(t, err)
		for key := range dc.State().Pairs {
			if strings.HasPrefix(key, "rollcall/spared/") {
				t.Errorf("%s is left", key)
			}
		}
	})
}

func TestAWriterWhoseClockDiffersEndsNoWait(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{ReapHold: time.Minute})
		var jobs []*rollcallv1.ServiceUpdate
		for i := range 11 {
			jobs = append(jobs, pods(fmt.Sprint("job-", i), 1))
		}
		east := join(t, f, helloOf("east"), jobs...)
		east.snapshot()
		dc.Break("/v1/", dated(-time.Hour))
		time.Sleep(2 * time.Minute)
		east.snapshot()
		fixture.Equal(t, "instances", len(dc.State().Services), 11)
		if stuck := f.Stuck(recordOf(t, f, "east")).GetMessage(); !strings.Contains(stuck, "differs from Consul's by 1h0m0s") {
			t.Errorf("the cluster is stuck for %q", stuck)
		}
	})
}

func TestACheckThatIsDeletedWithoutAWatcherIsMadeAgain(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		east := join(t, f, helloOf("east"), pods("web", 1))
		drain(t, f, forced("east"))
		east.kill()
		time.Sleep(2 * time.Minute)
		drained := func() (count int) {
			for _, check := range dc.State().Checks {
				if check.ServiceID != "" && check.Status == "critical" {
					fixture.Must(t, dc.Edit(model.Op{Check: &model.CheckOp{Verb: "delete", Check: check}}))
					count++
				}
			}
			return count
		}
		fixture.Equal(t, "checks deleted", drained(), 1)
		time.Sleep(time.Minute + time.Second)
		fixture.Equal(t, "checks made again", drained(), 1)
	})
}

func TestAStreamDoesNotGoOnFromARecordThatHasLostOrders(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		east := join(t, f, helloOf("east"), pods("web", 1))
		backup := dc.State()
		drain(t, f, forced("east"))
		dc.Restore(backup)
		east.snapshot(pods("web", 2))
		time.Sleep(time.Second)
		if f.StreamOf(recordOf(t, f, "east")) != nil {
			t.Error("the stream goes on")
		}
		join(t, f, helloOf("east"), pods("web", 2))
		expectPassing(t, dc, "after the next hello")
	})
}

func TestAfterAWipeAnotherClusterInheritsNoOrder(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		empty, f, another := dc.State(), start(t, dc, Config{}), helloOf("east")
		join(t, f, helloOf("east"), pods("web", 1))
		drain(t, f, forced("east"))
		dc.Restore(empty)
		time.Sleep(time.Minute)
		another.ClusterUid = "another"
		join(t, f, another, pods("web", 1))
		time.Sleep(time.Minute)
		expectPassing(t, dc, "in the other cluster", "east web")
	})
}

func TestADrainWhoseChecksCannotBeWrittenSaysSo(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		f := start(t, dc, Config{})
		join(t, f, helloOf("east"), pods("web", 1))
		dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			body, _ := io.ReadAll(request.Body)
			request.Body = io.NopCloser(bytes.NewReader(body))
			if bytes.Contains(body, []byte(`"Check"`)) {
				return fixture.Answer(http.StatusInternalServerError, "no")(request, consul)
			}
			return consul.RoundTrip(request)
		})
		_, err := f.Drain(t.Context(), forced("east"), noProgress)
		fixture.Says(t, err, "in force, but its checks cannot be written yet")
	})
}
