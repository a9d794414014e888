package writer

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// perMessage keeps a message of changes or rejections far below the size limit.
const perMessage = 500

func (s inspectService) Plan(call rollcallv1.InspectService_PlanServer) error {
	ctx, end, err := s.w.calls.begin(call.Context())
	if err != nil {
		return err
	}
	defer end()
	return s.w.statusOf(ctx, s.plan(ctx, call))
}

func (s inspectService) plan(ctx context.Context, call rollcallv1.InspectService_PlanServer) error {
	first, err := receiveInTime(ctx, call.Recv)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	hello, limits, err := s.w.admit(ctx, trust.Inspect, first.GetHello())
	if err != nil {
		return err
	}
	want, err := receiveSnapshot(ctx, call, desired.NewInbox(limits))
	if err != nil {
		return err
	}
	entry, err := record.Read(ctx, s.w.env.Consul, hello.GetClusterId())
	if err != nil {
		return err
	}
	if entry.Index != 0 && entry.UID != hello.GetClusterUid() {
		return otherUID(entry, hello.GetClusterUid())
	}
	preview, err := cluster.PreviewSnapshot(ctx, s.w.env, entry.Record, hello, want)
	if err != nil {
		return err
	}
	for _, response := range planResponses(hello.GetClusterId(), preview) {
		if err := call.Send(response); err != nil {
			return err
		}
	}
	return nil
}

func receiveSnapshot(ctx context.Context, call rollcallv1.InspectService_PlanServer, inbox *desired.Inbox) (map[string]*desired.Service, error) {
	for {
		request, err := receiveInTime(ctx, call.Recv)
		if errors.Is(err, io.EOF) {
			return nil, status.Error(codes.FailedPrecondition, "a plan needs a complete snapshot")
		} else if err != nil {
			return nil, err
		}
		if err := inbox.Receive(asSyncRequest(request)); err != nil {
			return nil, err
		}
		if update, complete := inbox.Drain(); complete {
			return update.Services, nil
		}
	}
}

func asSyncRequest(request *rollcallv1.PlanRequest) *rollcallv1.SyncRequest {
	var as rollcallv1.SyncRequest
	switch message := request.GetMessage().(type) {
	case *rollcallv1.PlanRequest_Hello:
		as.Message = &rollcallv1.SyncRequest_Hello{Hello: message.Hello}
	case *rollcallv1.PlanRequest_SnapshotBegin:
		as.Message = &rollcallv1.SyncRequest_SnapshotBegin{SnapshotBegin: message.SnapshotBegin}
	case *rollcallv1.PlanRequest_SnapshotChunk:
		as.Message = &rollcallv1.SyncRequest_SnapshotChunk{SnapshotChunk: message.SnapshotChunk}
	case *rollcallv1.PlanRequest_SnapshotEnd:
		as.Message = &rollcallv1.SyncRequest_SnapshotEnd{SnapshotEnd: message.SnapshotEnd}
	}
	return &as
}

func planResponses(clusterID string, preview *cluster.Preview) []*rollcallv1.PlanResponse {
	var responses []*rollcallv1.PlanResponse
	for changes := range slices.Chunk(preview.Changes, perMessage) {
		responses = append(responses, &rollcallv1.PlanResponse{Changes: describeChanges(clusterID, changes)})
	}
	for rejections := range slices.Chunk(preview.Rejections, perMessage) {
		responses = append(responses, &rollcallv1.PlanResponse{Rejections: rejections})
	}
	for leftovers := range slices.Chunk(preview.Leftovers, perMessage) {
		response := &rollcallv1.PlanResponse{}
		for _, stored := range leftovers {
			response.Leftovers = append(response.Leftovers, plan.Describe("", stored))
		}
		responses = append(responses, response)
	}
	kinds := map[rollcallv1.ChangeKind]uint32{}
	for _, change := range preview.Changes {
		kinds[change.Kind]++
	}
	return append(responses, &rollcallv1.PlanResponse{
		Warnings: preview.Warnings,
		Summary: &rollcallv1.PlanSummary{
			Kept:      count(preview.Kept),
			Adopted:   kinds[plan.Adopt],
			Changed:   kinds[plan.Update] + kinds[plan.Health],
			Added:     kinds[plan.Add],
			Removed:   kinds[plan.Remove],
			Held:      count(preview.Held),
			Leftovers: count(len(preview.Leftovers)),
		},
	})
}

func describeChanges(clusterID string, changes []plan.Change) []*rollcallv1.Change {
	described := make([]*rollcallv1.Change, len(changes))
	for i, change := range changes {
		described[i] = change.Proto(clusterID)
	}
	return described
}
