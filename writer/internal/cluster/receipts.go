package cluster

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// receiptBook holds each Service's receipts, and which of them the watcher has yet
// to get. The zero value is empty. It needs the report's lock.
type receiptBook struct {
	inForce, unsent map[string]*rollcallv1.Receipts
}

// setReceipts replaces a Service's receipts. Nil withdraws them.
func (r *Report) setReceipts(service string, receipts *rollcallv1.Receipts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	book := &r.receipts
	if proto.Equal(book.inForce[service], receipts) {
		return
	}
	if book.inForce == nil {
		book.inForce, book.unsent = map[string]*rollcallv1.Receipts{}, map[string]*rollcallv1.Receipts{}
	}
	book.inForce[service], book.unsent[service] = receipts, receipts
	if receipts == nil {
		delete(book.inForce, service)
		book.unsent[service] = &rollcallv1.Receipts{Service: service}
	}
	r.notify()
}

func (b *receiptBook) takeUnsent() (out []*rollcallv1.SyncResponse) {
	for _, service := range slices.Sorted(maps.Keys(b.unsent)) {
		out = append(out, &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Receipts{Receipts: b.unsent[service]}})
	}
	clear(b.unsent)
	return out
}
