package stream

import (
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

func TestOwnTagsNeedACapableWriter(t *testing.T) {
	for capability, warnings := range map[string]int{rules.OwnTags: 0, "other": 1} {
		bubble.Test(t, func(t *testing.T) {
			b := newBench(t, "a")
			b.set("shop/web", 0, -1)
			source := b.services["shop/web"]
			source.GetDefinition().PortTags = map[string]*rollcallv1.Tags{"http": {}}
			source.Endpoints = []*rollcallv1.Endpoint{{Address: "198.18.0.1", HostnameTag: "web-0"}}
			go b.client.Run(t.Context(), &rollcallv1.Hello{ClusterId: "eu"})
			for range 2 {
				call := <-b.calls
				call.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Welcome{Welcome: &rollcallv1.Welcome{Capabilities: []string{capability}}}}
				call.next()
				sent, capable := call.next().GetSnapshotChunk().GetServices()[0], capability == rules.OwnTags
				if (len(sent.GetDefinition().GetPortTags()) > 0) != capable || (sent.GetEndpoints()[0].GetHostnameTag() != "") != capable {
					t.Errorf("a writer with %q was sent %v", capability, sent)
				}
				call.ack(1)
				call.end <- nil
			}
			b.expectLogged("no tags per port", warnings)
			if len(source.GetDefinition().GetPortTags()) == 0 || source.GetEndpoints()[0].GetHostnameTag() == "" {
				t.Errorf("the source was modified: %v", source)
			}
		})
	}
}
