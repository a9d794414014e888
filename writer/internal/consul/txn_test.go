package consul

import (
	"errors"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/connect"
)

func TestANameThatDiffersFromTheStoredOneIsAConflict(t *testing.T) {
	conn, err := connect.Through(model.Start(model.Options{Version: model.V2}))
	if err != nil {
		t.Fatal(err)
	}
	client := New(conn, func(error) {})
	if _, err := client.Commit(t.Context(), NewTxn(PutService(model.AgentNode, Service{ID: "web-1", Name: "renamed"}))); err != nil {
		t.Fatal(err)
	}
	for name, op := range map[string]Op{
		"write":   PutService(model.AgentNode, Service{ID: "web-1", Name: "web", ModifyIndex: 1}),
		"removal": DeleteService(model.AgentNode, "web-1", "web", 1),
	} {
		if _, err := client.Commit(t.Context(), NewTxn(op)); !errors.Is(err, ErrConflict) {
			t.Errorf("a %s gave %v", name, err)
		}
	}
}
