package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// FindSharers costs one read for each name. It needs no policy, since it tells only of names that the cluster has registered.
func (h syncService) FindSharers(ctx context.Context, request *rollcallv1.FindSharersRequest) (*rollcallv1.FindSharersResponse, error) {
	clusterID, err := authorize(ctx, trust.Sync, request.GetClusterId())
	if err != nil {
		return nil, err
	}
	if len(request.GetConsulNames()) > rules.MaxSharerNames {
		return nil, status.Errorf(codes.InvalidArgument, "a request has at most %d Consul names", rules.MaxSharerNames)
	}
	namespace := rules.NamespaceOf(request.GetService())
	found := &rollcallv1.FindSharersResponse{}
	for _, name := range request.GetConsulNames() {
		if rules.ImportName(name) != nil { // Consul cannot be asked for it.
			continue
		}
		members, _, err := h.fleet.Env.Consul.MembersAfter(ctx, name, consul.Wait{})
		if err != nil {
			return nil, h.statusOf(ctx, err)
		}
		has := func(match func(cluster, namespace, service string) bool) bool {
			return slices.ContainsFunc(members, func(m consul.Member) bool {
				return match(m.Service.Meta[catalog.MetaCluster], m.Service.Meta[catalog.MetaNamespace], m.Service.Meta[catalog.MetaService])
			})
		}
		if !has(func(cluster, _, service string) bool { return cluster == clusterID && service == request.GetService() }) {
			continue
		}
		if has(func(_, its, _ string) bool { return its == "" }) {
			found.Outside = append(found.Outside, name)
		}
		if has(func(cluster, its, _ string) bool { return cluster != clusterID && its != "" && its != namespace }) {
			found.OtherNamespace = append(found.OtherNamespace, name)
		}
	}
	return found, nil
}
