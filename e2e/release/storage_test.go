package release

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/consul/api"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const (
	auditInterval = 250 * time.Millisecond
	// heldServices is the fewest Services whose removal is held.
	heldServices = 11
)

// Each cluster is named for the state in which the first version leaves it.
func TestAVersionOpensWhatTheOtherStoredWithNoCatalogWrite(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second *version) {
		s := newSite(t, first, second)
		s.startWriter(first, "--audit-interval", auditInterval.String())
		watchers := map[string]*stack.Daemon{"live": s.storeLive(first), "adopted": s.storeAdopted(first), "held": s.storeHeld(first)}
		staleWatcher := s.storeStale(first)
		catalog, keys := s.catalog(), s.keys()
		if len(s.writes.take()) == 0 {
			t.Fatal("the proxy saw none of the first version's writes")
		}

		expectUntouched := func(step string) {
			t.Helper()
			for cluster := range watchers {
				s.awaitStatus(second, cluster, "synced", isSynced)
			}
			time.Sleep(4 * auditInterval) // An audit that finds nothing gives no sign.
			if writes := s.writes.take(); len(writes) > 0 {
				t.Fatalf("%s wrote to the catalog %d times, first:\n%s", step, len(writes), writes[0])
			}
			if diff := cmp.Diff(catalog, s.catalog()); diff != "" {
				t.Fatalf("%s changed the catalog (-before +after):\n%s", step, diff)
			}
			after := s.keys()
			keys.allowForRelease(second, after)
			if diff := cmp.Diff(keys, restrictedTo(keys, after)); diff != "" {
				t.Fatalf("%s changed records or claims (-before +after):\n%s", step, diff)
			}
		}
		s.replace(s.writer, second)
		expectUntouched("replacing the writer")
		for cluster, watcher := range watchers {
			since := time.Now()
			s.replace(watcher, second)
			s.awaitStatus(second, cluster, "connected again", func(c *rollcallv1.Cluster) bool {
				return c.GetStream().GetConnectedAt().AsTime().After(since)
			})
		}
		expectUntouched("replacing the watchers")

		// Writing nothing is also what a version does that takes the instances for someone else's.
		s.awaitStatus(second, "held", "held", isHeld)
		s.command(second, "reap", "held")
		s.awaitInstances("held")
		s.awaitStatus(second, "stale", "stale", isStale)
		s.replace(staleWatcher, second)
		s.awaitInstances("stale", "quiet 192.0.2.31:8080 passing")
		for _, cluster := range []string{"live", "adopted"} {
			check(t, watchers[cluster].Stop())
			s.command(second, "purge", cluster, "--wait", patience.String())
			s.awaitInstances(cluster)
		}
	})
}

func isHeld(c *rollcallv1.Cluster) bool { return c.GetHold().GetServiceCount() == heldServices }

func isStale(c *rollcallv1.Cluster) bool {
	return c.GetState() == rollcallv1.LeaseState_LEASE_STATE_STALE
}

// storeLive syncs a Service of every kind. Like the functions below, it returns the watcher.
func (s *site) storeLive(v *version) *stack.Daemon {
	mix := s.applyMix("live")
	watcher := s.startWatcher(v, "live", mixFlags...)
	s.awaitInstances("live", mix...)
	s.awaitStatus(v, "live", "synced", isSynced)
	return watcher
}

// storeAdopted takes over an instance of consul-k8s, which keeps an ID that rollcall would not choose.
func (s *site) storeAdopted(v *version) *stack.Daemon {
	const node, id = "k8s-sync", "legacy-0a1b2c3d4e5f"
	_, err := s.consul.Client.Catalog().Register(&api.CatalogRegistration{
		Node: node, Address: "127.0.0.1", NodeMeta: map[string]string{"external-source": "kubernetes"},
		Service: &api.AgentService{
			ID: id, Service: "legacy", Address: "203.0.113.21", Port: 80, Tags: []string{"k8s"},
			Meta: map[string]string{"external-source": "kubernetes", "external-k8s-ns": s.namespace("adopted"), "port-http": "80"},
		},
	}, nil)
	check(s.t, err)
	s.apply("adopted", kube.Service("legacy", kube.LoadBalancer("203.0.113.21")))
	watcher := s.startWatcher(v, "adopted", "--adopt", "--consul-node-name", node)
	s.awaitInstances("adopted", "legacy 203.0.113.21:80 passing")
	s.awaitStatus(v, "adopted", "synced", isSynced)
	if entry := s.catalog()[node+"/"+id]; entry == nil || entry.Service.Meta["rollcall-cluster"] != "adopted" {
		s.t.Fatalf("%s was not adopted in place", id)
	}
	return watcher
}

// storeHeld deletes all Services while the watcher is away, so that its next snapshot is held.
func (s *site) storeHeld(v *version) *stack.Daemon {
	var services []kube.Object
	var instances []string
	for i := range heldServices {
		services = append(services, kube.Service(fmt.Sprint("held", i), kube.LoadBalancer("203.0.113.41")))
		instances = append(instances, fmt.Sprintf("held%d 203.0.113.41:80 passing", i))
	}
	s.apply("held", services...)
	watcher := s.startWatcher(v, "held")
	s.awaitInstances("held", instances...)
	check(s.t, watcher.Stop())
	s.delete("held", services...)
	check(s.t, watcher.Restart())
	s.awaitStatus(v, "held", "held", isHeld)
	return watcher
}

// storeStale stops the watcher and waits until the writer has turned the check critical and recorded that.
func (s *site) storeStale(v *version) *stack.Daemon {
	s.apply("stale", kube.Slice("quiet", kube.Ready("192.0.2.31")), kube.Service("quiet"))
	watcher := s.startWatcher(v, "stale", "--lease-ttl=3s", "--on-stale=critical")
	s.awaitInstances("stale", "quiet 192.0.2.31:8080 passing")
	check(s.t, watcher.Stop())
	s.awaitInstances("stale", "quiet 192.0.2.31:8080 critical")
	eventually(s.t, func() error {
		if record := s.keys()["rollcall/clusters/stale"]; record["stale_marked"] != true {
			return fmt.Errorf("the record is not marked stale: %v", record)
		}
		return nil
	})
	return watcher
}

// storedKeys has the JSON fields of each record and claim, by key.
type storedKeys map[string]map[string]any

// keys leaves out the fields that each new stream or writer sets.
func (s *site) keys() storedKeys {
	s.t.Helper()
	pairs, _, err := s.consul.Client.KV().List("rollcall/", consistent())
	check(s.t, err)
	keys := storedKeys{}
	for _, pair := range pairs {
		var fields map[string]any
		check(s.t, json.Unmarshal(pair.Value, &fields))
		for _, name := range strings.Fields("term attempt watcher stream holder writer unrenewed_ns seen") {
			delete(fields, name)
		}
		keys[pair.Key] = fields
	}
	return keys
}

// allowForRelease takes over from after what may change beside a release that lacks
// some fields. Its writer drops those that are safe to lose. Its record does not say
// which names are held, so the working tree gives them a full hold.
func (k storedKeys) allowForRelease(second *version, after storedKeys) {
	for key, fields := range k {
		if second.name == "cee6f35" {
			delete(fields, "held")
			delete(fields, "settings")
		} else if was := heldSince(fields); !was.IsZero() && fields["held"] == nil && heldSince(after[key]).After(was) {
			fields["held_since"], fields["held"] = after[key]["held_since"], after[key]["held"]
		}
	}
}

// heldSince is zero if a record has no hold.
func heldSince(fields map[string]any) time.Time {
	text, _ := fields["held_since"].(string)
	since, _ := time.Parse(time.RFC3339Nano, text)
	return since
}

// restrictedTo drops the keys and fields of after that before lacks. A version may add its own.
func restrictedTo(before, after storedKeys) storedKeys {
	kept := storedKeys{}
	for key, fields := range before {
		kept[key] = map[string]any{}
		for name := range fields {
			if value, ok := after[key][name]; ok {
				kept[key][name] = value
			}
		}
	}
	return kept
}
