package record

import (
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

func TestAnUnreadableRecordSaysWhyAndHidesNoOther(t *testing.T) {
	for value, says := range map[string]string{
		`{"version": 1`:                      "is damaged",
		`{"uid": "u"}`:                       "it has no version",
		`{"version": 1, "nodes": 7}`:         "is damaged",
		`{"version": 2, "nodes": 7}`:         "upgrade the writer",
		`{"version": 1, "nodes": ["a b"]}`:   "no node name",
		`{"version": 1, "nodes": ["a--2/"]}`: "no node name",
	} {
		fixture.Run(t, value, func(t *testing.T, dc *fixture.Consul) {
			client := consul.New(dc.Connection, func(error) {})
			dc.SetKey("rollcall/clusters/east", value)
			dc.SetKey("rollcall/clusters/not/a/cluster", `{"version": 1}`)
			dc.SetKey("rollcall/clusters/west", `{"version": 1, "unknown": true}`)
			_, err := Read(t.Context(), client, "east")
			fixture.Is(t, err, ErrUnreadable)
			fixture.Says(t, err, says)

			entries, _, err := List(t.Context(), client, 0, 0)
			fixture.Must(t, err)
			readable := map[string]bool{}
			for _, entry := range entries {
				readable[entry.Cluster] = entry.Err == nil
			}
			fixture.Equal(t, "readable", readable, map[string]bool{"east": false, "west": true})
		})
	}
}

func TestWithAndWithoutIgnoreCaseAndLeaveTheOriginal(t *testing.T) {
	rec := Record{Nodes: append(make([]string, 0, 8), "a", "b")}
	withC, withD := rec.With("c"), rec.With("d")
	fixture.Equal(t, "nodes",
		[][]string{withC.Nodes, withD.Nodes, rec.With("A").Nodes, rec.Without("A").Nodes, rec.Nodes},
		[][]string{{"a", "b", "c"}, {"a", "b", "d"}, {"a", "b"}, {"b"}, {"a", "b"}})
}

func read(t *testing.T, client *consul.Client) Entry {
	t.Helper()
	entry, err := Read(t.Context(), client, "east")
	fixture.Must(t, err)
	return entry
}

// take takes the fence for a stream, with a Consul session of its own.
func take(t *testing.T, client *consul.Client, holder string) *Fence {
	t.Helper()
	session, err := client.CreateSession(t.Context(), holder)
	fixture.Must(t, err)
	fence, err := Take(t.Context(), client, func() string { return session }, read(t, client), Record{Stream: holder, Holder: holder, Writer: holder})
	fixture.Must(t, err)
	return fence
}

func TestEveryWriteOfTheRecordVoidsEarlierGuards(t *testing.T) {
	for name, test := range map[string]struct {
		write     func(*testing.T, *Fence) error
		connected bool
	}{
		"update with the same value": {func(t *testing.T, f *Fence) error { return f.Update(t.Context(), f.Record) }, true},
		"renew":                      {func(t *testing.T, f *Fence) error { return f.Renew(t.Context()) }, true},
		"unlock":                     {func(t *testing.T, f *Fence) error { return f.Unlock(t.Context(), func(*Record) {}) }, false},
		"abandon":                    {func(t *testing.T, f *Fence) error { return Abandon(t.Context(), f.client, f.Entry) }, false},
		"delete":                     {func(t *testing.T, f *Fence) error { return f.Delete(t.Context()) }, false},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			client := consul.New(dc.Connection, func(error) {})
			fence := take(t, client, "a")
			late := consul.NewTxn(fence.Guard())
			fixture.Must(t, test.write(t, fence))
			_, err := client.Commit(t.Context(), late)
			fixture.Is(t, err, consul.ErrConflict)
			fixture.Equal(t, "connected", read(t, client).Connected(), test.connected)
		})
	}
}

func TestAFenceThatWasTakenOverWritesNothing(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client := consul.New(dc.Connection, func(error) {})
		old, current := take(t, client, "a"), take(t, client, "b")
		before := dc.State().Pairs["rollcall/clusters/east"].ModifyIndex
		fixture.Equal(t, "intact", []bool{old.Intact(t.Context()), current.Intact(t.Context())}, []bool{false, true})
		fixture.Is(t, old.Update(t.Context(), old.Record), consul.ErrConflict)
		fixture.Is(t, old.Delete(t.Context()), consul.ErrConflict)
		fixture.Is(t, old.Unlock(t.Context(), func(*Record) {}), ErrLost)
		fixture.Says(t, old.Renew(t.Context()), `names writer "b"`)
		fixture.Equal(t, "the record's index", read(t, client).Index, before)

		fixture.Must(t, current.Delete(t.Context()))
		fixture.Says(t, old.Renew(t.Context()), "its record is gone")
	})
}

func TestRenewFollowsARestore(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		fence := take(t, consul.New(dc.Connection, func(error) {}), "a")
		backup := dc.State()
		fixture.Must(t, fence.Update(t.Context(), fence.With("later")))
		dc.Restore(backup)
		fixture.Must(t, fence.Renew(t.Context()))
		fixture.Equal(t, "nodes", fence.Nodes, nil)
	})
}

func TestOfTwoWhoReadAClaimOnlyOneWritesIt(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client := consul.New(dc.Connection, func(error) {})
		first, err := ReadClaim(t.Context(), client, "Shared")
		fixture.Must(t, err)
		second := first
		first.Join("east")
		second.Join("west")
		_, err = client.Commit(t.Context(), consul.NewTxn(first.Ops()...))
		fixture.Must(t, err)
		_, err = client.Commit(t.Context(), consul.NewTxn(second.Ops()...))
		fixture.Is(t, err, consul.ErrConflict)

		dc.SetKey("rollcall/nodes/damaged", "{")
		dc.SetKey("rollcall/nodes/no name", `{"version": 1, "clusters": ["east"]}`)
		for cluster, want := range map[string][]string{"east": {"shared"}, "west": nil} {
			nodes, err := Claimed(t.Context(), client, cluster)
			fixture.Must(t, err)
			fixture.Equal(t, "claimed by "+cluster, nodes, want)
		}
	})
}
