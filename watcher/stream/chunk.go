package stream

import (
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

const (
	// chunkBytes is far below the limit on a message, so that heartbeats get
	// through between chunks even on a slow link. It also fits gRPC's pooled buffer
	// of 32 KiB; the next size is 1 MiB, on both sides.
	chunkBytes = 30 << 10
	// framingBytes covers the tag and length of a nested message.
	framingBytes = 4
)

type sendFunc func(*rollcallv1.SyncRequest) error

func writeSnapshot(sequence uint64, services []string, describe func(string) *rollcallv1.ServiceUpdate, send sendFunc) error {
	begin := &rollcallv1.SnapshotBegin{Sequence: sequence}
	if err := send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotBegin{SnapshotBegin: begin}}); err != nil {
		return err
	}
	c := chunker{emit: func(updates []*rollcallv1.ServiceUpdate, _ bool) error {
		chunk := &rollcallv1.SnapshotChunk{Services: updates}
		return send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotChunk{SnapshotChunk: chunk}})
	}}
	end := &rollcallv1.SnapshotEnd{}
	for _, service := range services {
		if update := describe(service); update != nil && c.err == nil {
			c.add(update)
			end.ServiceCount++
			end.EndpointCount += uint32(len(update.GetEndpoints()))
		}
	}
	if err := c.finish(); err != nil {
		return err
	}
	return send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotEnd{SnapshotEnd: end}})
}

func writeDelta(sequence uint64, updates []*rollcallv1.ServiceUpdate, send sendFunc) error {
	c := chunker{emit: func(updates []*rollcallv1.ServiceUpdate, more bool) error {
		delta := &rollcallv1.Delta{Sequence: sequence, Services: updates, More: more}
		return send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Delta{Delta: delta}})
	}}
	for _, update := range updates {
		c.add(update)
	}
	return c.finish()
}

// chunker packs updates into messages of about chunkBytes, and splits a Service
// where it must. After an error it emits nothing more.
type chunker struct {
	emit    func(updates []*rollcallv1.ServiceUpdate, more bool) error
	updates []*rollcallv1.ServiceUpdate
	size    int
	err     error
}

func (c *chunker) add(update *rollcallv1.ServiceUpdate) {
	if c.size >= chunkBytes {
		c.flush(true)
	}
	c.begin(&rollcallv1.ServiceUpdate{Service: update.GetService(), State: update.GetState()})
	for _, e := range update.GetEndpoints() {
		part := c.partFor(e)
		part.Endpoints = append(part.Endpoints, e)
	}
	for _, e := range update.GetRemovedEndpoints() {
		part := c.partFor(e)
		part.RemovedEndpoints = append(part.RemovedEndpoints, e)
	}
}

func (c *chunker) begin(part *rollcallv1.ServiceUpdate) {
	c.updates = append(c.updates, part)
	c.size += proto.Size(part) + framingBytes
}

// partFor returns the part of the present Service that has room for e.
func (c *chunker) partFor(e *rollcallv1.Endpoint) *rollcallv1.ServiceUpdate {
	if c.size >= chunkBytes {
		service := c.updates[len(c.updates)-1].GetService()
		c.flush(true)
		c.begin(&rollcallv1.ServiceUpdate{Service: service})
	}
	c.size += proto.Size(e) + framingBytes
	return c.updates[len(c.updates)-1]
}

func (c *chunker) flush(more bool) {
	if c.err == nil && len(c.updates) > 0 {
		c.err = c.emit(c.updates, more)
	}
	c.updates, c.size = nil, 0
}

func (c *chunker) finish() error {
	c.flush(false)
	return c.err
}
