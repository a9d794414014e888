package record

import (
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

func TestADrainCoversItsServiceButNoSparedName(t *testing.T) {
	drains := Drains{{Service: "a/web", Spared: []string{"web-admin", "web-metrics"}}}
	fixture.Equal(t, "its Service", drains.Cover("a/web", "Web"), true)
	fixture.Equal(t, "a spared name, in another case", drains.Cover("a/web", "Web-Metrics"), false)
	fixture.Equal(t, "another Service of the name", drains.Cover("b/web", "web"), false)
	fixture.Equal(t, "a name that only one drain spares", drains.With(Drain{}).Cover("a/web", "web-admin"), true)
}

func TestDrainsKeepTheirOrderAndAreNeverModified(t *testing.T) {
	whole, web, db := Drain{By: "first"}, Drain{Service: "a/web"}, Drain{Service: "a/db"}
	drains := slices.Grow(Drains{whole, web}, 8)
	added := drains.With(db)
	drains.With(Drain{Service: "a/other"})
	fixture.Equal(t, "added", added, Drains{whole, web, db})
	fixture.Equal(t, "replaced", drains.With(Drain{By: "second"}), Drains{{By: "second"}, web})
	fixture.Equal(t, "without the whole", drains.Without(""), Drains{web})
	fixture.Equal(t, "the original", drains, Drains{whole, web})
}

func TestOnlyOneOfTwoDrainsGetsTheTurn(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client := consul.New(dc.Connection, func(error) {})
		for range 2 { // without the key, and with it
			turn, err := DrainTurn(t.Context(), client)
			fixture.Must(t, err)
			take := func() error {
				_, err := client.Commit(t.Context(), consul.NewTxn(turn...))
				return err
			}
			fixture.Must(t, take())
			fixture.Is(t, take(), consul.ErrConflict)
		}
	})
}
