package record

import (
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

func TestAListerSeesEveryChange(t *testing.T) {
	fixture.Run(t, "east", func(t *testing.T, dc *fixture.Consul) {
		client := consul.New(dc.Connection, func(error) {})
		var lister Lister
		expectCurrent := func(after string) {
			t.Helper()
			entries, _, err := lister.List(t.Context(), client, 0, 0)
			fixture.Must(t, err)
			fixture.Equal(t, "entries after "+after, entries, []Entry{read(t, client)})
		}
		dc.SetKey("rollcall/clusters/east", `{"version": 1, "uid": "a"}`)
		expectCurrent("the first write")
		dc.SetKey("rollcall/clusters/east", `{"version": 1, "uid": "b"}`)
		expectCurrent("a new value")
		fence := take(t, client, "one")
		expectCurrent("a lock")
		fixture.Must(t, fence.Renew(t.Context()))
		expectCurrent("a renewal of the fence")
		fixture.Must(t, client.DestroySession(t.Context(), read(t, client).Session))
		expectCurrent("the end of the session")
	})
}
