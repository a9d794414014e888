package main

import (
	"maps"
	"slices"
	"strings"
	"sync"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/stream"
)

// namespace starts each Service's name, because the protocol wants "namespace/name".
const namespace = "servers/"

// inventory is a stream.Source. One goroutine calls load and recheck.
type inventory struct {
	client *stream.Client

	mu sync.Mutex
	// servers is by Consul name, and nil until the file has been read.
	servers map[string][]server
}

// Current is false before the first reading, when a snapshot would remove every instance.
func (v *inventory) Current() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.servers != nil
}

func (v *inventory) Services() (services []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(v.servers)) {
		services = append(services, namespace+name)
	}
	return services
}

// Describe builds a new message each time, since the client keeps the last one to compare with.
func (v *inventory) Describe(service string) *rollcallv1.ServiceUpdate {
	v.mu.Lock()
	defer v.mu.Unlock()
	name := strings.TrimPrefix(service, namespace)
	if v.servers[name] == nil {
		return nil
	}
	update := &rollcallv1.ServiceUpdate{
		Service: service,
		State:   &rollcallv1.ServiceUpdate_Definition{Definition: &rollcallv1.Definition{ConsulName: name}},
	}
	for _, s := range v.servers[name] {
		update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{Address: s.host, Port: uint32(s.port), Ready: s.up})
	}
	return update
}

// load replaces the whole view, so it calls Resync. If the file has lost most of its
// names by accident, the writer then holds their removal back.
func (v *inventory) load(path string) error {
	listed, err := readServers(path)
	if err != nil {
		return err
	}
	checked := checkAll(listed)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.servers = checked
	v.client.Resync()
	return nil
}

// recheck knows which Services have changed, so it calls Changed for just those.
func (v *inventory) recheck() {
	checked := checkAll(v.servers)
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, servers := range checked {
		if !slices.Equal(servers, v.servers[name]) {
			v.servers[name] = servers
			v.client.Changed(namespace + name)
		}
	}
}
