package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"
)

func (c cluster) own(entries []*api.ServiceEntry) []*api.ServiceEntry {
	return slices.DeleteFunc(entries, func(e *api.ServiceEntry) bool { return e.Service.Meta["rollcall-cluster"] != c.id })
}

// await blocks on Consul until a cluster's instances of a service match its pods.
func (d *demo) await(ctx context.Context, c cluster, service string, pods ...discoveryv1.Endpoint) error {
	want := map[string]bool{}
	for _, pod := range pods {
		want[pod.Addresses[0]] = *pod.Conditions.Ready
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for query := new(api.QueryOptions).WithContext(ctx); ; {
		entries, meta, err := d.consul.Client.Health().Service(service, "", false, query)
		if err != nil {
			return fmt.Errorf("wait for %s of %s in Consul: %w\nthe writer's log:\n%s", service, c.id, err, d.writer.Tail())
		}
		got := map[string]bool{}
		for _, entry := range c.own(entries) {
			got[entry.Service.Address] = entry.Checks.AggregatedStatus() == api.HealthPassing
		}
		if maps.Equal(want, got) {
			return nil
		}
		query.WaitIndex = meta.LastIndex
	}
}

func (d *demo) read(ctx context.Context, services ...string) (all []*api.ServiceEntry, err error) {
	for _, service := range services {
		entries, _, err := d.consul.Client.Health().Service(service, "", false, new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return nil, err
		}
		slices.SortFunc(entries, func(a, b *api.ServiceEntry) int { return cmp.Compare(a.Service.Address, b.Service.Address) })
		all = append(all, entries...)
	}
	return all, nil
}

func (d *demo) instancesOf(ctx context.Context, c cluster) ([]*api.ServiceEntry, error) {
	entries, err := d.read(ctx, "web", "cart")
	return c.own(entries), err
}

func (d *demo) show(ctx context.Context, services ...string) error {
	entries, err := d.read(ctx, services...)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n\tSERVICE\tNODE\tADDRESS\tHEALTH\tMODIFY INDEX")
	for _, e := range entries {
		fmt.Fprintf(table, "\t%s\t%s\t%s:%d\t%s\t%d\n",
			e.Service.Service, e.Node.Node, e.Service.Address, e.Service.Port, e.Checks.AggregatedStatus(), e.Service.ModifyIndex)
	}
	return table.Flush()
}
