package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc/metadata"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/inspect"
)

type inspectService struct {
	rollcallv1.UnimplementedInspectServiceServer
	*Handlers
}

func (h inspectService) ListClusters(ctx context.Context, request *rollcallv1.ListClustersRequest) (*rollcallv1.ListClustersResponse, error) {
	scope, err := scopeOf(ctx, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	clusters, err := inspect.Clusters(ctx, h.fleet, scope)
	return &rollcallv1.ListClustersResponse{Clusters: clusters}, h.statusOf(ctx, err)
}

func (h inspectService) ListInstances(ctx context.Context, request *rollcallv1.ListInstancesRequest) (*rollcallv1.ListInstancesResponse, error) {
	scope, err := scopeOf(ctx, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	page, err := inspect.Instances(ctx, h.fleet, scope, request)
	return page, h.statusOf(ctx, err)
}

// scopeOf returns the clusters that a call asks for and may see.
func scopeOf(ctx context.Context, requested string) (inspect.Scope, error) {
	clusterID := requested
	if requested == "" {
		caller, err := trust.CallerOf(ctx)
		if err != nil || caller.Role != trust.Cluster {
			return inspect.Scope{}, err
		}
		clusterID = caller.Name
	}
	clusterID, err := authorize(ctx, trust.Inspect, clusterID)
	return inspect.Scope{Cluster: clusterID, Named: requested != ""}, err
}

func (h inspectService) WatchChanges(request *rollcallv1.WatchChangesRequest, call rollcallv1.InspectService_WatchChangesServer) error {
	return h.serve(call.Context(), func(ctx context.Context) error {
		scope, err := scopeOf(ctx, request.GetClusterId())
		if err != nil {
			return err
		}
		changes, cancel := h.changes.Subscribe(scope.Cluster, request.GetService())
		defer cancel()
		if err := h.fleet.Redirect(ctx, scope.Cluster, true); err != nil {
			return err
		}
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for err = call.SendHeader(metadata.MD{}); err == nil; {
			select {
			case <-ctx.Done():
				err = context.Cause(ctx)
			case change := <-changes:
				err = call.Send(change)
			case <-ticker.C:
				if len(changes) == 0 {
					err = h.fleet.Redirect(ctx, scope.Cluster, false)
				}
			}
		}
		return err
	})
}
