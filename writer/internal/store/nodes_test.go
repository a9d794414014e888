package store

import (
	"net/http"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// hidden is how Consul answers a token that may not read the node.
var hidden = fixture.Answer(http.StatusOK, `{"Node": null}`)

func TestOpenRefusesANodeThatItMustNotWrite(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		s := newStore(t, dc, "east")
		_, err := s.Open(t.Context(), model.AgentNode)
		fixture.Is(t, err, catalog.ErrAgentNode)

		dc.Register("shared")
		dc.Break("/v1/catalog", hidden)
		_, err = s.Open(t.Context(), "shared")
		fixture.Is(t, err, consul.ErrDenied)
		fixture.Equal(t, "listed", s.Record().Nodes, nil)
	})
}

func TestOpenSparesANodeThatWasRenamed(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		openStore(t, dc, "west")
		renamed := model.Node{ID: dc.State().Nodes["shared"].ID, Name: "renamed"}
		fixture.Must(t, dc.Edit(model.Op{Node: &model.NodeOp{Verb: "set", Node: renamed}}))
		dc.Register("renamed", model.Service{ID: "theirs", Name: "theirs"})
		openStore(t, dc, "east")
		fixture.Equal(t, "instances", len(dc.State().Services), 1)
	})
}

func TestCloseRemovesANodeOnlyIfNobodyHasAUseForIt(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*testing.T, *fixture.Consul)
		stays     bool
		says      string // if the node must stay listed too
	}{
		"unused":                    {meanwhile: func(*testing.T, *fixture.Consul) {}},
		"opened by another cluster": {meanwhile: func(t *testing.T, dc *fixture.Consul) { openStore(t, dc, "west") }, stays: true},
		"not made by rollcall": {stays: true, meanwhile: func(_ *testing.T, dc *fixture.Consul) {
			dc.SetKey("rollcall/nodes/shared", `{"version": 1, "clusters": ["east"]}`)
		}},
		"with services that the token may not see": {stays: true, meanwhile: func(_ *testing.T, dc *fixture.Consul) {
			dc.Deny(func(op model.Op) bool { return op.Service != nil })
		}},
		"with an own instance": {stays: true, says: "still has 1 instances", meanwhile: func(_ *testing.T, dc *fixture.Consul) {
			dc.Register("shared", fixture.Marked("east", "shop/web", "1"))
		}},
		"hidden from the token": {stays: true, says: "cannot tell whether", meanwhile: func(_ *testing.T, dc *fixture.Consul) {
			dc.Break("/v1/catalog", hidden)
			dc.Deny(func(op model.Op) bool { return op.Check != nil })
		}},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			s := openStore(t, dc, "east")
			test.meanwhile(t, dc)
			err := s.Close(t.Context(), "shared")
			if test.says == "" {
				fixture.Must(t, err)
			} else {
				fixture.Says(t, err, test.says)
			}
			_, exists := dc.State().Nodes["shared"]
			fixture.Equal(t, "the node stays", exists, test.stays)
			fixture.Equal(t, "listed", s.Record().Lists("shared"), test.says != "")
		})
	}
}
