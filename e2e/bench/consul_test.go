package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

// datacenter is one Consul server with a data directory.
type datacenter struct {
	*consul.Datacenter
	b    *testing.B
	dir  string
	http *http.Client
}

// scheme is how a datacenter serves its API.
type scheme bool

const plainHTTP, overTLS scheme = false, true

func newDatacenter(b *testing.B) *datacenter { return newDatacenterOver(b, plainHTTP) }

func newDatacenterOver(b *testing.B, s scheme) *datacenter {
	// Like the writer, the baselines spare Consul the work of compressing its answers.
	transport := &http.Transport{MaxIdleConnsPerHost: slices.Max(widths), DisableCompression: true}
	d := &datacenter{b: b, dir: b.TempDir(), http: &http.Client{Transport: transport}}
	var err error
	d.Datacenter, err = consul.Start(b.Context(), d.dir, consul.Options{
		Persistent: true, TLS: s == overTLS, GRPC: *peer != "", Config: map[string]any{"enable_debug": *profiles != ""},
	})
	check(b, err)
	b.Cleanup(d.close)
	transport.TLSClientConfig, err = api.SetupTLSConfig(&api.TLSConfig{CAFile: d.CAFile})
	check(b, err)
	d.Client, err = api.NewClient(&api.Config{Address: d.URL, HttpClient: d.http})
	check(b, err)
	return d
}

func (d *datacenter) close() {
	d.Close()
	check(d.b, os.RemoveAll(d.dir))
}

func (d *datacenter) raftIndex() uint64 {
	index, err := d.RaftIndex()
	check(d.b, err)
	return index
}

// catalogIndexes change with any write to an instance or a check.
func (d *datacenter) catalogIndexes() [2]uint64 {
	_, services, err := d.Client.Catalog().Services(nil)
	check(d.b, err)
	_, checks, err := d.Client.Health().State(api.HealthWarning, nil)
	check(d.b, err)
	return [2]uint64{services.LastIndex, checks.LastIndex}
}

// syncNodes lists the nodes that rollcall has made.
func (d *datacenter) syncNodes() (names []string) {
	nodes, _, err := d.Client.Catalog().Nodes(nil)
	check(d.b, err)
	for _, node := range nodes {
		if strings.HasPrefix(node.Node, "k8s-sync") {
			names = append(names, node.Node)
		}
	}
	return names
}

// expectInstances fails unless rollcall's nodes hold so many instances.
func (d *datacenter) expectInstances(want int) *datacenter {
	got := 0
	for _, node := range d.syncNodes() {
		var answer struct{ Services []struct{} }
		_, err := d.Client.Raw().Query("/v1/catalog/node-services/"+node, &answer, nil)
		check(d.b, err)
		got += len(answer.Services)
	}
	if got != want {
		d.b.Fatalf("Consul has %d instances, not %d", got, want)
	}
	return d
}

// instance holds the fields that rollcall sets, so that the baselines write the very same.
type instance struct {
	Node    string
	Service struct {
		ID, Service, Address string
		Port                 int
		Tags                 []string
		Meta                 map[string]string
		Weights              api.AgentWeights
	}
	Check struct{ Node, CheckID, Name, Status, Output, ServiceID, ServiceName string }
	// SkipNodeUpdate is for catalog/register.
	SkipNodeUpdate bool
}

// instances reads all that rollcall has written, ordered by node and ID.
func (d *datacenter) instances() []instance { return d.instancesOn(d.syncNodes()...) }

func (d *datacenter) instancesOn(nodes ...string) (all []instance) {
	for _, node := range nodes {
		services, _, err := d.Client.Catalog().NodeServiceList(node, nil)
		check(d.b, err)
		checks, _, err := d.Client.Health().Node(node, nil)
		check(d.b, err)
		if len(checks) != len(services.Services) {
			d.b.Fatalf("node %s has %d instances and %d checks", node, len(services.Services), len(checks))
		}
		slices.SortFunc(services.Services, func(a, b *api.AgentService) int { return strings.Compare(a.ID, b.ID) })
		slices.SortFunc(checks, func(a, b *api.HealthCheck) int { return strings.Compare(a.ServiceID, b.ServiceID) })
		for i, service := range services.Services {
			in := instance{Node: node, SkipNodeUpdate: true}
			check(d.b, json.Unmarshal(encode(service), &in.Service))
			check(d.b, json.Unmarshal(encode(checks[i]), &in.Check))
			all = append(all, in)
		}
	}
	return all
}

func encode(value any) []byte {
	body, _ := json.Marshal(value) // strings and numbers always encode
	return body
}

func (d *datacenter) fetch(url string) (string, error) {
	response, err := d.http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// put sends prebuilt bodies, a number at a time, and discards the answers.
func (d *datacenter) put(path string, width int, bodies ...[]byte) {
	check(d.b, inParallel(d.b, width, len(bodies), func(ctx context.Context, n int) error { return d.putOne(ctx, path, bodies[n]) }))
}

func (d *datacenter) putOne(ctx context.Context, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, d.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := d.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s: %s", path, response.Status, text)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
