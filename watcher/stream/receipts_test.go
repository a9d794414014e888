package stream

import (
	"testing"
	"testing/synctest"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
)

func TestTicketsNeedACapableWriterAndReceiptsEndWithTheirStream(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, tickets := newBench(t, "a"), []uint64{7}
		b.set("shop/web", 0, -1)
		b.services["shop/web"].Endpoints = []*rollcallv1.Endpoint{{Address: "198.18.0.1", Tickets: tickets}}
		b.client.config.OnReceipts = func(string) {}
		b.start()
		welcome := func(capabilities ...string) (_ *call, sent []uint64) {
			call := <-b.calls
			call.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Welcome{Welcome: &rollcallv1.Welcome{Capabilities: capabilities}}}
			call.next()
			return call, call.next().GetSnapshotChunk().GetServices()[0].GetEndpoints()[0].GetTickets()
		}

		call, sent := welcome(rules.Receipts)
		fixture.Equal(t, "tickets", sent, tickets)
		call.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Receipts{Receipts: &rollcallv1.Receipts{Service: "shop/web", Passing: tickets}}}
		synctest.Wait()
		fixture.Equal(t, "passing", b.client.Receipts("shop/web").GetPassing(), tickets)
		call.end <- nil
		synctest.Wait()
		fixture.Equal(t, "passing without a stream", b.client.Receipts("shop/web").GetPassing(), nil)
		fixture.Equal(t, "lacks receipts without a stream", b.client.LacksReceipts(), false)

		_, sent = welcome()
		fixture.Equal(t, "tickets for an older writer", sent, nil)
		fixture.Equal(t, "lacks receipts", b.client.LacksReceipts(), true)
		b.expectLogged("readiness gates pass without waiting", 1)
	})
}
