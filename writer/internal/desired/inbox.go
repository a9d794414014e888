package desired

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// Inbox stands between the goroutine that receives a stream and the one that
// writes to Consul. Neither waits for the other, and changes coalesce, so its
// size follows the cluster's however long nothing is drained.
type Inbox struct {
	limits Limits
	news   chan struct{}

	// Only the receiver uses these.
	snapshot  *snapshot
	parts     []*rollcallv1.Delta
	partsUsed usage

	mu               sync.Mutex
	state            *state // nil before the first snapshot, and after a bad delta
	sequence         uint64
	replaced         uint64    // the first snapshot since the last drain
	taken            time.Time // when the latest snapshot began to arrive
	heard            time.Time // when the latest message arrived
	refusal          error
	touched, emptied map[string]struct{}
	since            time.Time
	awaited          chan struct{} // closed at the next snapshot's end
}

// Update is all that has changed between two drains.
type Update struct {
	// Sequence is the last snapshot or delta that is included.
	Sequence uint64
	// Snapshot is the sequence number of the first included snapshot, or 0.
	Snapshot uint64
	// Taken is when the latest snapshot began to arrive.
	Taken time.Time
	// Services is the whole cluster if there was a snapshot. Otherwise it holds
	// those that changed, with nil for one that is gone.
	Services Cluster
	// Touched holds the Services that deltas named. If a snapshot is included, earlier deltas count only for
	// the Services that they emptied.
	Touched map[string]struct{}
	// Emptied holds the touched Services that a delta removed, or left without endpoints.
	Emptied map[string]struct{}
	// Since is when the oldest included change arrived.
	Since time.Time
}

// NewInbox returns the inbox for a stream that has just been welcomed.
func NewInbox(limits Limits) *Inbox {
	return &Inbox{limits: limits, news: make(chan struct{}, 1), touched: map[string]struct{}{}, emptied: map[string]struct{}{}, awaited: make(chan struct{})}
}

// Receive takes a part of a snapshot or of a delta. After an error nothing of
// that snapshot or delta is ever drained, and the stream must end.
func (in *Inbox) Receive(request *rollcallv1.SyncRequest) error {
	err := in.receive(request)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.heard, in.refusal = time.Now(), err
	return err
}

// Last returns when the latest message arrived, and the error if the message was refused.
func (in *Inbox) Last() (heard time.Time, refusal error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.heard, in.refusal
}

func (in *Inbox) receive(request *rollcallv1.SyncRequest) error {
	switch message := request.GetMessage().(type) {
	case *rollcallv1.SyncRequest_SnapshotBegin:
		return in.begin(message.SnapshotBegin)
	case *rollcallv1.SyncRequest_SnapshotChunk:
		if in.snapshot == nil {
			return status.Error(codes.FailedPrecondition, "a snapshot_chunk needs a snapshot_begin before it")
		}
		return in.snapshot.add(message.SnapshotChunk)
	case *rollcallv1.SyncRequest_SnapshotEnd:
		return in.end(message.SnapshotEnd)
	case *rollcallv1.SyncRequest_Delta:
		return in.delta(message.Delta)
	case *rollcallv1.SyncRequest_Hello:
		return status.Error(codes.FailedPrecondition, "a stream has only one hello")
	}
	return status.Error(codes.InvalidArgument, "the message is empty, or of a kind that this writer does not know")
}

// Unfinished returns an error if a snapshot or a delta has begun and not ended.
func (in *Inbox) Unfinished() error {
	switch {
	case in.snapshot != nil:
		return status.Errorf(codes.FailedPrecondition, "snapshot %d has no snapshot_end, so it has no effect", in.sequence+1)
	case in.parts != nil:
		return status.Errorf(codes.FailedPrecondition, "delta %d has no last part, so it has no effect", in.sequence+1)
	}
	return nil
}

func (in *Inbox) begin(begin *rollcallv1.SnapshotBegin) error {
	if err := cmp.Or(in.Unfinished(), in.expect(begin.GetSequence())); err != nil {
		return err
	}
	in.snapshot = &snapshot{state: newState(in.limits), began: time.Now()}
	if in.state != nil {
		in.snapshot.earlier = in.state.drafts
	}
	return nil
}

func (in *Inbox) end(end *rollcallv1.SnapshotEnd) error {
	if in.snapshot == nil {
		return status.Error(codes.FailedPrecondition, "a snapshot_end needs a snapshot_begin before it")
	}
	if err := in.snapshot.complete(end); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.touched = maps.Clone(in.emptied)
	in.state, in.taken, in.snapshot = in.snapshot.state, in.snapshot.began, nil
	in.advance()
	in.replaced = cmp.Or(in.replaced, in.sequence)
	close(in.awaited)
	in.awaited = make(chan struct{})
	return nil
}

func (in *Inbox) delta(part *rollcallv1.Delta) error {
	switch {
	case in.snapshot != nil:
		return status.Error(codes.FailedPrecondition, "a delta cannot come inside a snapshot")
	case in.state == nil:
		return status.Error(codes.FailedPrecondition, "a delta needs a complete snapshot before it")
	}
	if err := in.expect(part.GetSequence()); err != nil {
		return err
	}
	in.parts = append(in.parts, part)
	if part.GetMore() {
		return in.admitPart(part)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.applyParts(); err != nil {
		in.state = nil
		return err
	}
	in.parts, in.partsUsed = nil, usage{}
	in.advance()
	return nil
}

// admitPart bounds a delta that is still arriving: at most it removes all that
// a cluster may have and adds as much.
func (in *Inbox) admitPart(part *rollcallv1.Delta) error {
	in.partsUsed.services += max(len(part.GetServices()), 1)
	in.partsUsed.bytes += proto.Size(part)
	for _, update := range part.GetServices() {
		in.partsUsed.endpoints += len(update.GetEndpoints()) + len(update.GetRemovedEndpoints())
	}
	return in.limits.admit(usage{in.partsUsed.services / 2, in.partsUsed.endpoints / 2, in.partsUsed.bytes})
}

func (in *Inbox) applyParts() error {
	for _, part := range in.parts {
		for _, update := range part.GetServices() {
			if rules.IsWholeNamespace(update.GetService()) {
				return status.Errorf(codes.InvalidArgument, "service %q stands for a whole namespace, which only a snapshot can freeze", update.GetService())
			}
			name := update.GetService()
			had := in.state.drafts[name].hasEndpoints()
			if err := in.state.apply(update, nil); err != nil {
				return err
			}
			in.touched[name] = struct{}{}
			switch d := in.state.drafts[name]; {
			case d.hasEndpoints() || d != nil && d.refused:
				delete(in.emptied, name)
			case d == nil || had:
				in.emptied[name] = struct{}{}
			}
		}
	}
	return in.limits.admit(in.state.used)
}

func (in *Inbox) expect(sequence uint64) error {
	if sequence != in.sequence+1 {
		return status.Errorf(codes.InvalidArgument, "the sequence number is %d where %d is next", sequence, in.sequence+1)
	}
	return nil
}

func (in *Inbox) advance() {
	in.sequence++
	if in.since.IsZero() {
		in.since = time.Now()
	}
	select {
	case in.news <- struct{}{}:
	default:
	}
}

// News receives when there may be something to drain.
func (in *Inbox) News() <-chan struct{} { return in.news }

// NextSnapshot returns a channel that is closed when a snapshot is next complete.
func (in *Inbox) NextSnapshot() <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.awaited
}

// Received returns the last complete sequence number, and since when the oldest
// change has waited to be drained.
func (in *Inbox) Received() (sequence uint64, since time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sequence, in.since
}

// Taken returns when the latest complete snapshot began to arrive, or zero.
func (in *Inbox) Taken() time.Time {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.taken
}

// Drain returns what has changed since it was last called, if anything has.
func (in *Inbox) Drain() (Update, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.since.IsZero() || in.state == nil {
		return Update{}, false
	}
	update := Update{Sequence: in.sequence, Snapshot: in.replaced, Taken: in.taken, Services: Cluster{}, Touched: in.touched, Emptied: in.emptied, Since: in.since}
	if update.Snapshot != 0 {
		for name, d := range in.state.drafts {
			update.Services[name] = d.service()
		}
	} else {
		for name := range in.touched {
			update.Services[name] = in.state.drafts[name].service()
		}
	}
	in.replaced, in.touched, in.emptied, in.since = 0, map[string]struct{}{}, map[string]struct{}{}, time.Time{}
	return update, true
}
