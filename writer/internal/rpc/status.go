package rpc

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/inspect"
)

// peerInspect is what a writer tells another: only what Consul does not have.
type peerInspect struct {
	rollcallv1.UnimplementedInspectServiceServer
	*Handlers
}

func (h peerInspect) ListClusters(ctx context.Context, request *rollcallv1.ListClustersRequest) (*rollcallv1.ListClustersResponse, error) {
	clusterID, err := visibleCluster(ctx, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	response := &rollcallv1.ListClustersResponse{Refusals: h.visibleRefusals(ctx, clusterID, request.GetClusterId() != "")}
	response.Clusters, err = inspect.Attended(ctx, h.fleet, clusterID)
	return response, h.statusOf(ctx, err)
}

func (h inspectService) ListClusters(ctx context.Context, request *rollcallv1.ListClustersRequest) (*rollcallv1.ListClustersResponse, error) {
	clusterID, err := visibleCluster(ctx, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	named := request.GetClusterId() != ""
	heard := inspect.Heard{Refusals: h.visibleRefusals(ctx, clusterID, named)}
	if request.GetRefusalsOnly() {
		return &rollcallv1.ListClustersResponse{Refusals: heard.Refusals}, nil
	}
	if request.GetRecordsOnly() {
		clusters, err := inspect.Records(ctx, h.fleet, clusterID, named)
		return &rollcallv1.ListClustersResponse{Clusters: clusters}, h.statusOf(ctx, err)
	}
	if request.GetAllWriters() {
		h.askPeers(ctx, clusterID, request, &heard)
	}
	response, err := inspect.Clusters(ctx, h.fleet, clusterID, named, heard)
	if request.GetAllWriters() && status.Code(err) == codes.NotFound && len(response.GetRefusals()) > 0 {
		return response, nil
	}
	return response, h.statusOf(ctx, withRefusal(err, response.GetRefusals()))
}

// askPeers adds what the other writers know.
func (h inspectService) askPeers(ctx context.Context, clusterID string, request *rollcallv1.ListClustersRequest, heard *inspect.Heard) {
	heard.Peers = map[string]inspect.Answer{}
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	for session, address := range h.fleet.Peers(ctx, clusterID) {
		asking.Go(func() {
			var answer *rollcallv1.ListClustersResponse
			err := callPeer(ctx, h.Handlers, session, address, request, into(&answer))
			mu.Lock()
			defer mu.Unlock()
			heard.Peers[session] = inspect.Answer{Clusters: answer.GetClusters(), Err: err}
			heard.Refusals = append(heard.Refusals, answer.GetRefusals()...)
		})
	}
	asking.Wait()
}
