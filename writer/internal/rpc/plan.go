package rpc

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
	"github.com/rollcall/rollcall/writer/internal/inspect"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// perMessage keeps a message of changes or rejections far below the size limit.
const perMessage = 500

func (h inspectService) Plan(call rollcallv1.InspectService_PlanServer) error {
	return h.serve(call.Context(), func(ctx context.Context) error {
		hello, limits, err := admit(ctx, h.Handlers, trust.Inspect, call.Recv)
		if err != nil {
			return err
		}
		snapshot, err := receiveSnapshot(ctx, call, desired.NewInbox(limits))
		if err != nil {
			return err
		}
		preview, err := h.fleet.PreviewSnapshot(ctx, hello, snapshot)
		if err != nil {
			return err
		}
		for _, response := range planResponses(hello.GetClusterId(), preview) {
			if err := call.Send(response); err != nil {
				return err
			}
		}
		return nil
	})
}

func receiveSnapshot(ctx context.Context, call rollcallv1.InspectService_PlanServer, inbox *desired.Inbox) (desired.Update, error) {
	for {
		request, err := receiveInTime(ctx, call.Recv)
		if errors.Is(err, io.EOF) {
			err = status.Error(codes.FailedPrecondition, "a plan needs a complete snapshot")
		}
		if err == nil {
			err = inbox.Receive(asSyncRequest(request))
		}
		if snapshot, complete := inbox.Drain(); complete || err != nil {
			return snapshot, err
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
			Kept:      inspect.Count(preview.Kept),
			Adopted:   kinds[plan.Adopt],
			Changed:   kinds[plan.Update] + kinds[plan.Health],
			Added:     kinds[plan.Add],
			Removed:   kinds[plan.Remove],
			Held:      inspect.Count(preview.Held),
			Leftovers: inspect.Count(len(preview.Leftovers)),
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
