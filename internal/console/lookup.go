package console

import (
	"cmp"
	"context"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// This file returns data to commands that do their own printing.

// Records returns every cluster as its record describes it, which costs Consul one read.
func (c Console) Records(ctx context.Context) ([]*rollcallv1.Cluster, error) {
	response, err := c.list(ctx, &rollcallv1.ListClustersRequest{RecordsOnly: true})
	return response.GetClusters(), err
}

// Detail returns a cluster as the writer that has its stream reports it, and the cluster's
// conditions that need an operator.
func (c Console) Detail(ctx context.Context, cluster *rollcallv1.Cluster) (*rollcallv1.Cluster, []string) {
	fleet, err := c.fleet(ctx, cluster.GetId())
	if err != nil {
		return cluster, append(concerns(cluster), "lag and rejections are unknown: "+err.Error())
	}
	cluster = cmp.Or(clusterWithID(cluster.GetId(), fleet.GetClusters()), cluster)
	return cluster, concerns(cluster)
}

// InstancesOf returns a cluster's instances of "namespace/name" or of a Consul name.
func (c Console) InstancesOf(ctx context.Context, clusterID, service string) ([]*rollcallv1.Instance, error) {
	return c.listInstances(ctx, &rollcallv1.ListInstancesRequest{ClusterId: clusterID, Service: service})
}
