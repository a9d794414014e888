package desired

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

func TestAnInstanceHasItsPortsTagsAndThenItsHostName(t *testing.T) {
	d := &draft{}
	d.define(testLimits, "shop/web", &rollcallv1.Definition{ConsulName: "web", Tags: append(make([]string, 0, 8), "k8s", "main"), PortTags: map[string]*rollcallv1.Tags{
		"grpc": {Tags: []string{"k8s", "", "h2c"}}, "bare": nil, "": {Tags: []string{"ignored"}},
	}}, nil)
	want := map[string]string{"/a": "k8s main a", "/b": "k8s main b", "/main": "k8s main", "http/": "k8s main", "grpc/a": "k8s h2c a", "bare/": ""}
	for key := range want {
		port, hostname, _ := strings.Cut(key, "/")
		d.upsert(testLimits, &rollcallv1.Endpoint{Address: "host-" + hostname, PortName: port, HostnameTag: hostname}, nil)
	}
	d.upsert(testLimits, &rollcallv1.Endpoint{Address: "long", HostnameTag: strings.Repeat("x", 513)}, nil)

	service := d.service()
	for _, wanted := range service.Wanted {
		key := wanted.Endpoint.GetPortName() + "/" + wanted.Endpoint.GetHostnameTag()
		if got := wanted.Registration("id").Tags; !slices.Equal(got, strings.Fields(want[key])) {
			t.Errorf("%s has the tags %q, want %q", key, got, want[key])
		}
	}
	if len(service.Wanted) != len(want) || len(service.LeftOut) != 1 || len(service.Problems) != 3 {
		t.Errorf("%d wanted, %d spared, and the problems %v", len(service.Wanted), len(service.LeftOut), service.Problems)
	}
}

func TestOnlySoManyPortsHaveTags(t *testing.T) {
	definition := &rollcallv1.Definition{PortTags: map[string]*rollcallv1.Tags{}}
	for i := range 100 {
		definition.PortTags[fmt.Sprint(i)] = &rollcallv1.Tags{}
	}
	if kept, omitted := portTagsOf(definition); len(kept) != rules.MaxTaggedPorts || len(omitted) != 1 {
		t.Errorf("%d ports are kept, with %v", len(kept), omitted)
	}
}
