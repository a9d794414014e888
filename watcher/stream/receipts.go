package stream

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// receiptBook holds the receipts of the present stream. They end with it, since no
// writer could withdraw them afterwards.
type receiptBook struct {
	mu        sync.Mutex
	byService map[string]*rollcallv1.Receipts // nil between streams
	lacking   bool
}

func (b *receiptBook) open(capable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byService, b.lacking = map[string]*rollcallv1.Receipts{}, !capable
}

func (b *receiptBook) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byService, b.lacking = nil, false
}

func (b *receiptBook) put(r *rollcallv1.Receipts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byService, r.GetService())
	if b.byService != nil && len(r.GetPassing())+len(r.GetDrained())+len(r.GetRejected()) > 0 {
		b.byService[r.GetService()] = r
	}
}

// Receipts returns what the present stream's writer says of the tickets on a Service's
// endpoints, or nil. The result must not be modified.
func (c *Client) Receipts(service string) *rollcallv1.Receipts {
	c.receipts.mu.Lock()
	defer c.receipts.mu.Unlock()
	return c.receipts.byService[service]
}

// LacksReceipts reports whether there is a stream, and its writer is too old to give receipts.
func (c *Client) LacksReceipts() bool {
	c.receipts.mu.Lock()
	defer c.receipts.mu.Unlock()
	return c.receipts.lacking
}

func (s *session) takeReceipts(r *rollcallv1.Receipts) {
	s.receipts.put(r)
	if s.config.OnReceipts != nil {
		s.config.OnReceipts(r.GetService())
	}
}

// withoutTickets does not modify its argument.
func withoutTickets(update *rollcallv1.ServiceUpdate) *rollcallv1.ServiceUpdate {
	if !slices.ContainsFunc(update.GetEndpoints(), func(e *rollcallv1.Endpoint) bool { return len(e.GetTickets()) > 0 }) {
		return update
	}
	update = proto.CloneOf(update)
	for _, e := range update.GetEndpoints() {
		e.Tickets = nil
	}
	return update
}
