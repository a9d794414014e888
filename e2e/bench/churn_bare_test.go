package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// bareFleet does the fleet's job with the least requests, on the catalog and the slices that rollcall has
// left: one transaction without a fence for each change, one blocked reader for each imported name, and
// one slice write for each answer about a name of the timed importer.
type bareFleet struct {
	*datacenter
	sink   *cluster
	slices *importedSlices
	read   *view
	// own has the addresses of the timed importer, whose pods are never replaced.
	own map[string]bool
	// queues keep each cluster's transactions in order.
	queues map[*member]chan []byte
	unsent atomic.Int64
	// model is one of rollcall's instances, so that the others are as large.
	model instance

	mu sync.Mutex
	// catalog is what Consul will have once all is sent.
	catalog catalog
}

// startBare stops rollcall.
func (f *churnFleet) startBare(c catalog) *bareFleet {
	f.stop()
	bare := &bareFleet{
		datacenter: new(*f.datacenter), sink: f.sink.cluster, slices: f.slices, read: f.newView("", f.imported), own: map[string]bool{},
		queues: map[*member]chan []byte{}, catalog: maps.Clone(c), model: f.instancesOn("k8s-sync-" + f.generated[0].id)[0],
	}
	for address, s := range c {
		if s.cluster == f.importer.id {
			bare.own[address] = true
		}
	}
	// Consul allows an address 200 connections. The readers share a few, over HTTP/2.
	writes := f.http.Transport.(*http.Transport).Clone()
	writes.MaxConnsPerHost, writes.MaxIdleConnsPerHost = 64, 64
	reads := writes.Clone()
	reads.ForceAttemptHTTP2 = true
	bare.http = &http.Client{Transport: writes}

	var running sync.WaitGroup
	f.b.Cleanup(running.Wait)
	run := func(step func(context.Context) error) {
		running.Go(func() {
			for ctx := f.b.Context(); ctx.Err() == nil; {
				if err := step(ctx); err != nil && ctx.Err() == nil {
					f.b.Errorf("a bare request failed: %v", err)
					return
				}
			}
		})
	}
	for _, m := range f.members {
		queue := make(chan []byte, 10_000)
		bare.queues[m] = queue
		run(func(ctx context.Context) error { return bare.commitNext(ctx, queue) })
	}
	for _, name := range f.imported {
		index := "0"
		run(func(ctx context.Context) (err error) {
			index, err = bare.follow(ctx, &http.Client{Transport: reads}, name, index)
			return err
		})
	}
	return bare
}

func (f *bareFleet) carry(p place, before, after pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.catalog[before.address]
	next := old
	next.pod = after
	var ops []op
	if after.address == before.address {
		ops = []op{setCheck(f.instance(next))}
	} else {
		next.id = next.name + "-" + after.address
		ops = append(additions([]instance{f.instance(next)}), removals([]instance{f.instance(old)})...)
	}
	delete(f.catalog, before.address)
	f.catalog[after.address] = next
	f.unsent.Add(1)
	f.queues[p.member] <- encode(ops)
}

func (f *bareFleet) instance(s stored) instance {
	in := f.model
	in.Node, in.Service.ID, in.Service.Service, in.Service.Address = s.node, s.id, s.name, s.address
	in.Service.Meta = maps.Clone(in.Service.Meta)
	in.Service.Meta["rollcall-cluster"] = s.cluster
	in.Check.Node, in.Check.CheckID, in.Check.ServiceID, in.Check.ServiceName = s.node, namespace+"/"+s.id, s.id, s.name
	in.Check.Status = map[bool]string{true: api.HealthPassing, false: api.HealthCritical}[s.ready]
	return in
}

func (f *bareFleet) commitNext(ctx context.Context, queue <-chan []byte) error {
	select {
	case <-ctx.Done():
		return nil
	case body := <-queue:
		defer f.unsent.Add(-1)
		return f.putOne(ctx, "/v1/txn", body)
	}
}

// follow waits for a name to pass an index, imports it, and returns the new index.
func (f *bareFleet) follow(ctx context.Context, client *http.Client, name, index string) (string, error) {
	// Like the writer, it sorts by distance to keep off the streaming backend, whose answers may be stale.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL+"/v1/health/service/"+name+"?consistent&near=absent&index="+index, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var entries []struct {
		Service struct{ Address string }
		Checks  []struct{ Status string }
	}
	if err := json.NewDecoder(response.Body).Decode(&entries); err != nil {
		return "", fmt.Errorf("%s: %s: %w", name, response.Status, err)
	}
	pods := map[string]pod{}
	for _, entry := range entries {
		pods[entry.Service.Address] = pod{entry.Service.Address, entry.Checks[0].Status != api.HealthCritical}
	}
	f.read.replace(name, pods)
	if slices.Contains(f.slices.names, name) {
		err = f.writeSlice(ctx, name, pods)
	}
	return response.Header.Get("X-Consul-Index"), err
}

func (f *bareFleet) writeSlice(ctx context.Context, name string, pods map[string]pod) error {
	latest, _ := f.slices.latest.Load(name)
	s := *latest.(*discoveryv1.EndpointSlice)
	s.ResourceVersion, s.ManagedFields, s.Endpoints = "", nil, nil
	for _, p := range pods {
		if f.own[p.address] {
			continue
		}
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{p.address}, Conditions: discoveryv1.EndpointConditions{Ready: &p.ready, Serving: &p.ready, Terminating: new(false)},
		})
	}
	return f.sink.update(ctx, &s)
}

func (f *bareFleet) backlog() int { return int(f.unsent.Load()) }

func (f *bareFleet) views() []*view { return []*view{f.slices.view, f.read} }
