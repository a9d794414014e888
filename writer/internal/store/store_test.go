package store

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/metrics"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

var layout = plan.Layout{First: "shared", Capacity: 100}

func newStore(t *testing.T, dc *fixture.Consul, cluster string) *Store {
	env := &Env{Consul: consul.New(dc.Connection, func(error) {}), Log: slog.New(slog.DiscardHandler), Metrics: metrics.New(nil), Committed: func(string, []plan.Change) {}}
	fence, err := record.Take(t.Context(), env.Consul, func() string { return "" }, record.Entry{Cluster: cluster}, record.Record{Holder: "this"})
	fixture.Must(t, err)
	return New(env, fence, record.Adoption{})
}

// openStore returns a store that has opened the node "shared".
func openStore(t *testing.T, dc *fixture.Consul, cluster string) *Store {
	s := newStore(t, dc, cluster)
	_, err := s.Open(t.Context(), "shared")
	fixture.Must(t, err)
	return s
}

func TestStates(t *testing.T) {
	const (
		forbidden = State(-1)
		takenOver = `{"version": 1, "holder": "another"}`
	)
	var (
		load     = func(t *testing.T, s *Store) { _ = s.Load(t.Context(), layout) }
		distrust = func(_ *testing.T, s *Store) { s.Distrust() }
		renew    = func(t *testing.T, s *Store) { _ = s.RenewFence(t.Context()) }
		verify   = func(t *testing.T, s *Store) { s.VerifyFence(t.Context(), 0) }
		write    = func(t *testing.T, s *Store) { _ = s.SetRecord(t.Context(), s.Record()) }
		conflict = func(t *testing.T, s *Store) { _ = s.SetRecord(t.Context(), s.Record(), consul.GuardKey("absent", 1)) }
	)
	for name, test := range map[string]struct {
		event  func(*testing.T, *Store)
		fault  fixture.Fault
		record string   // what someone else has written
		to     [3]State // from Unread, Trusted and Unfenced
	}{
		"load":                        {load, nil, "", [3]State{Trusted, Trusted, forbidden}},
		"load that fails":             {load, fixture.Down, "", [3]State{Unread, Trusted, forbidden}},
		"distrust":                    {distrust, nil, "", [3]State{Unread, Unread, Unfenced}},
		"renewal":                     {renew, nil, "", [3]State{Unread, Trusted, Unread}},
		"renewal that fails":          {renew, fixture.Down, "", [3]State{Unread, Trusted, Unfenced}},
		"renewal after a takeover":    {renew, nil, takenOver, [3]State{Unread, Trusted, Unfenced}},
		"listing that is only behind": {verify, nil, "", [3]State{Unread, Trusted, Unfenced}},
		"listing after a takeover":    {verify, nil, takenOver, [3]State{Unfenced, Unfenced, Unfenced}},
		"write":                       {write, nil, "", [3]State{Unread, Trusted, forbidden}},
		"write that is denied":        {write, fixture.Answer(http.StatusForbidden, ""), "", [3]State{Unread, Trusted, forbidden}},
		"write that is unacceptable":  {write, fixture.Answer(http.StatusBadRequest, ""), "", [3]State{Unread, Trusted, forbidden}},
		"write with a conflict":       {conflict, nil, "", [3]State{Unread, Trusted, forbidden}},
		"write of unknown outcome":    {write, fixture.Down, "", [3]State{Unfenced, Unfenced, forbidden}},
		"write after a takeover":      {write, nil, takenOver, [3]State{Unfenced, Unfenced, forbidden}},
	} {
		for from, to := range test.to {
			if to == forbidden {
				continue
			}
			fixture.Run(t, fmt.Sprint(name, " from ", []string{"Unread", "Trusted", "Unfenced"}[from]), func(t *testing.T, dc *fixture.Consul) {
				s := newStore(t, dc, "east")
				s.state = State(from)
				if test.fault != nil {
					dc.Break("/", test.fault)
				}
				if test.record != "" {
					dc.SetKey("rollcall/clusters/east", test.record)
				}
				test.event(t, s)
				fixture.Equal(t, "state", s.State(), to)
			})
		}
	}
}

// additions adds instances of a Service to the node "shared".
func additions(name string, count uint32, meta map[string]string) []plan.Change {
	want := &desired.Service{Shared: &catalog.Shared{Cluster: "east", Service: "shop/" + name, Name: name, Meta: catalog.PairsOf(meta), Weight: 1}}
	for port := range count {
		want.Wanted = append(want.Wanted, catalog.Want(want.Shared, &rollcallv1.Endpoint{Address: "192.0.2.1", Port: port + 1}))
	}
	changes, _ := plan.Planner{}.Service(plan.Target{Wanted: want.Wanted})
	for _, change := range changes {
		change.New.Node = "shared"
	}
	return changes
}

// The model takes half as many operations as the client first sends, so each case also splits batches.
func TestCommitSetsAsideOnlyTheChangeAtFault(t *testing.T) {
	altered := additions("altered", 1, nil)
	altered[0].New.Digest++ // as if Consul had stored something else
	for says, bad := range map[string][]plan.Change{
		`needs service "denied"`:      additions("denied", 1, nil),
		"Request body too large":      additions("huge", 1, map[string]string{"text": strings.Repeat("x", 600<<10)}),
		"does not hold what was sent": altered,
	} {
		fixture.Run(t, says, func(t *testing.T, dc *fixture.Consul) {
			s := openStore(t, dc, "east")
			dc.Deny(func(op model.Op) bool { return op.Service != nil && op.Service.Service.Name == "denied" })
			reported := 0
			failures, err := s.Commit(t.Context(), slices.Concat(additions("a", 40, nil), bad, additions("z", 40, nil)), func(changes []plan.Change, _ int) {
				reported += len(changes)
			})
			if err != nil || len(failures) != 1 || failures[0].New != bad[0].New {
				t.Fatalf("got %d failures and the error %v", len(failures), err)
			}
			fixture.Says(t, failures[0].Err, says)
			_, known := s.Inventory.Size()
			fixture.Equal(t, "instances reported and known", []int{reported, known}, []int{80, 80})
		})
	}
}

func TestCommitStopsAtAnUnknownOutcome(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		s := openStore(t, dc, "east")
		var sent atomic.Int32
		dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			time.Sleep(time.Duration(sent.Add(1)) * time.Second)
			return fixture.Down(request, consul)
		})
		start := time.Now()
		_, err := s.Commit(t.Context(), additions("web", 1000, nil), nil)
		fixture.Is(t, err, syscall.ECONNREFUSED)
		fixture.Equal(t, "batches sent", sent.Load(), batchesInFlight)
		fixture.Equal(t, "the wait for the last of them", time.Since(start), batchesInFlight*time.Second)
		fixture.Equal(t, "state", s.State(), Unfenced)
	})
}

func TestInACrowdAClusterHasOneBatchAtATime(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		s := openStore(t, dc, "east")
		slots := s.env.Consul.Batches
		for free := true; free; { // Other clusters take every slot.
			free = slots.TryAcquire(1)
		}
		slots.Release(1)
		var open atomic.Int32
		dc.Break("/v1/txn", func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
			defer open.Add(-1)
			if n := open.Add(1); n > 1 {
				t.Errorf("%d batches are in flight", n)
			}
			time.Sleep(time.Millisecond)
			return consul.RoundTrip(request)
		})
		_, err := s.Commit(t.Context(), additions("web", 300, nil), nil)
		fixture.Must(t, err)
		_, known := s.Inventory.Size()
		fixture.Equal(t, "instances", known, 300)
		fixture.Equal(t, "the slot is free again", slots.TryAcquire(1), true)
	})
}

func TestLoadFindsSpillNodesThatTheRecordLacks(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		dc.Register("shared--2", fixture.Marked("west", "shop/theirs", "1"))
		dc.Register("shared--3", fixture.Marked("east", "shop/found", "2"))
		dc.Register("shared--5", fixture.Marked("east", "shop/past-a-gap", "3"))
		s := newStore(t, dc, "east")
		fixture.Must(t, s.Load(t.Context(), layout))
		fixture.Equal(t, "Services", slices.Sorted(s.Inventory.Services()), []string{"shop/found"})
	})
}

// All clusters share the slots, so enough lost ones would stop every write.
func TestAPanicWhileABatchIsBuiltLosesNoSlot(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		s := openStore(t, dc, "east")
		slots := s.env.Consul.Batches
		for free := true; free; {
			free = slots.TryAcquire(1)
		}
		slots.Release(1)
		err := contain.Run(func() error {
			_, err := s.Commit(t.Context(), []plan.Change{{Kind: plan.Add}}, nil) // It has no instance.
			return err
		})
		fixture.Equal(t, "panicked", contain.Panicked(err), true)
		fixture.Equal(t, "the slot is free again", slots.TryAcquire(1), true)
	})
}
