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
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

type inspectService struct {
	rollcallv1.UnimplementedInspectServiceServer
	*Handlers
}

func (h inspectService) ListInstances(ctx context.Context, request *rollcallv1.ListInstancesRequest) (*rollcallv1.ListInstancesResponse, error) {
	clusterID, err := visibleCluster(ctx, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	page, err := inspect.Instances(ctx, h.fleet, clusterID, request)
	return page, h.statusOf(ctx, err)
}

// visibleCluster returns the one cluster that a call asks for or may see, or "" for all.
func visibleCluster(ctx context.Context, requested string) (string, error) {
	if requested != "" {
		return authorize(ctx, trust.Inspect, requested)
	}
	caller, err := trust.CallerOf(ctx)
	if err != nil || caller.Role != trust.Cluster {
		return "", err
	}
	return authorize(ctx, trust.Inspect, caller.Name)
}

// perMessage keeps a message of changes or rejections far below the size limit.
const perMessage = 500

func (h inspectService) Plan(call rollcallv1.InspectService_PlanServer) error {
	receive := func() (*rollcallv1.SyncRequest, error) {
		request := &rollcallv1.SyncRequest{} // A PlanRequest has the same first fields as a SyncRequest.
		return request, call.RecvMsg(request)
	}
	return h.serve(call.Context(), func(ctx context.Context) error {
		hello, limits, err := h.admit(ctx, trust.Inspect, receive)
		if err != nil {
			return err
		}
		preview, err := h.fleet.PreviewSnapshot(ctx, hello, limits, func() (desired.Update, error) {
			return receiveSnapshot(ctx, receive, desired.NewInbox(limits))
		})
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

func receiveSnapshot(ctx context.Context, receive receiver, inbox *desired.Inbox) (desired.Update, error) {
	for {
		request, err := receiveInTime(ctx, receive)
		if errors.Is(err, io.EOF) {
			err = status.Error(codes.FailedPrecondition, "a plan needs a complete snapshot")
		}
		if err == nil {
			err = inbox.Receive(request)
		}
		if snapshot, complete := inbox.Drain(); complete || err != nil {
			return snapshot, err
		}
	}
}

func planResponses(clusterID string, preview *cluster.Preview) []*rollcallv1.PlanResponse {
	var responses []*rollcallv1.PlanResponse
	for changes := range slices.Chunk(preview.Changes, perMessage) {
		responses = append(responses, &rollcallv1.PlanResponse{Changes: describeChanges(clusterID, changes)})
	}
	for rejections := range slices.Chunk(preview.Rejections, perMessage) {
		responses = append(responses, &rollcallv1.PlanResponse{Rejections: rejections})
	}
	for commands := range slices.Chunk(preview.Commands, perMessage) {
		responses = append(responses, &rollcallv1.PlanResponse{Commands: commands})
	}
	for entries := range slices.Chunk(preview.Kept.Sorted(), perMessage) {
		response := &rollcallv1.PlanResponse{}
		for _, entry := range entries {
			if entry.Reason == keep.Leftover {
				response.Leftovers = append(response.Leftovers, entry.Describe(""))
			} else {
				response.KeptInstances = append(response.KeptInstances, entry.Describe(clusterID))
			}
		}
		responses = append(responses, response)
	}
	kinds := map[rollcallv1.ChangeKind]uint32{}
	for _, change := range preview.Changes {
		kinds[change.Kind]++
	}
	return append(responses, &rollcallv1.PlanResponse{Warnings: preview.Warnings, Flags: preview.Flags, Capabilities: capabilities, Summary: &rollcallv1.PlanSummary{
		Kept:      inspect.Count(preview.Unchanged()),
		Adopted:   kinds[plan.Adopt],
		Changed:   kinds[plan.Update] + kinds[plan.Health],
		Added:     kinds[plan.Add],
		Removed:   kinds[plan.Remove],
		Held:      inspect.Count(preview.Kept.Group(keep.Held).Instances + preview.Kept.Group(keep.Unreplaced).Instances),
		Leftovers: inspect.Count(preview.Kept.Group(keep.Leftover).Instances),
	}})
}

func describeChanges(clusterID string, changes []plan.Change) []*rollcallv1.Change {
	described := make([]*rollcallv1.Change, len(changes))
	for i, change := range changes {
		described[i] = change.Proto(clusterID)
	}
	return described
}
