package desired

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

func TestDeltasAddAndRemoveEndpointsInAServiceOfAnySize(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		in, want := synced(t), map[uint32]bool{80: true, 81: true}
		ports := rapid.SliceOfN(rapid.Uint32Range(80, 80+3*maxUnindexed), 0, 2*maxUnindexed)
		for sequence := range uint64(10) {
			added, removed := ports.Draw(rt, "added"), ports.Draw(rt, "removed")
			for _, port := range added {
				want[port] = true
			}
			for _, port := range removed {
				delete(want, port)
			}
			receive(t, in, delta(sequence+2, upsert("web", added...), without("web", removed...)))
			drained, _ := in.Drain()
			if got, want := describe(drained.Services)[0], fmt.Sprint("shop/web ", slices.Sorted(maps.Keys(want))); got != want {
				rt.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}

func TestASnapshotSharesOnlyWhatIsUnchanged(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*update)
		shared int
	}{
		"nothing":     {func(*update) {}, 2},
		"an endpoint": {func(u *update) { u.Endpoints[0].Ready = false }, 1},
		"the meta":    {func(u *update) { u.GetDefinition().Meta = map[string]string{"team": "shop"} }, 0},
	} {
		in := NewInbox(testLimits)
		snapshot := func(sequence uint64, u *update) []*catalog.Wanted {
			receive(t, in, begin(sequence), chunk(u), end(1, 2))
			drained, _ := in.Drain()
			return drained.Services["shop/web"].Wanted
		}
		before, after := snapshot(1, define("web", 80, 81)), snapshot(2, with(define("web", 80, 81), c.change))
		shared := slices.DeleteFunc(after, func(wanted *catalog.Wanted) bool { return !slices.Contains(before, wanted) })
		fixture.Equal(t, "shared endpoints after a change of "+name, len(shared), c.shared)
	}
}
