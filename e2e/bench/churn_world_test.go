package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/stream"
)

const (
	servicesEach = 40
	// sharers is the number of clusters that export each name.
	sharers = 5
)

// world is the truth of a churning fleet, with which the catalog and the imports are compared.
type world struct {
	members []*member
	// exporter and importer are the timed clusters. generated are all the others.
	exporter, importer *member
	generated          []*member
	names              int

	addresses atomic.Uint32
	// retired has the addresses of replaced pods. No address is used twice.
	retired sync.Map
}

type pod struct {
	address string
	ready   bool
}

// place is where a pod and its replacements run.
type place struct {
	*member
	service, slot int
}

func (p place) name() string { return p.names[p.service] }

// member is one cluster. A generated member is the Source of a real stream client.
type member struct {
	id    string
	names [servicesEach]string
	// client is nil for a timed cluster.
	client *stream.Client

	mu   sync.Mutex
	pods [servicesEach][perService]pod
	// These count each Service's changes.
	made, described, acked [servicesEach]int
}

func newWorld(clusters int) *world {
	w := &world{names: clusters * servicesEach / sharers}
	for n := range clusters {
		m := &member{id: fmt.Sprint("c", n)}
		for service := range m.pods {
			m.names[service] = serviceName((n*servicesEach/sharers + service) % w.names)
			for slot := range m.pods[service] {
				m.pods[service][slot] = w.newPod()
			}
		}
		w.members = append(w.members, m)
		switch n {
		case 0:
			w.exporter = m
		case clusters / 2:
			w.importer = m
		default:
			w.generated = append(w.generated, m)
		}
	}
	return w
}

// newPod makes up an address, which nothing ever dials.
func (w *world) newPod() pod {
	n := w.addresses.Add(1)
	return pod{netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}).String(), true}
}

// edit replaces a pod, or else flips its readiness.
type edit struct {
	place
	at      time.Duration
	replace bool
}

func (w *world) apply(e edit) (before, after pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before = e.pods[e.service][e.slot]
	after = pod{before.address, !before.ready}
	if e.replace {
		after = w.newPod()
		w.retired.Store(before.address, true)
	}
	e.pods[e.service][e.slot] = after
	e.made[e.service]++
	return before, after
}

// schedule returns the same edits whenever it has the same arguments. They come at random times
// and places, as from clusters that do not know each other. A fifth are replacements. The others
// make a pod unready, or ready again once as many are unready as one second brings edits.
func (w *world) schedule(rate int, span time.Duration) (edits []edit) {
	var recoveries []edit
	random, isUnready := rand.New(rand.NewPCG(uint64(rate), uint64(span))), map[place]bool{}
	for at := time.Duration(0); at < span; at += time.Duration(random.ExpFloat64() / float64(rate) * float64(time.Second)) {
		e := edit{at: at, replace: len(edits)%5 == 0}
		if !e.replace && len(recoveries) >= rate {
			e.place, recoveries = recoveries[0].place, recoveries[1:]
			delete(isUnready, e.place)
			edits = append(edits, e)
			continue
		}
		for e.member == nil || isUnready[e.place] {
			e.place = place{w.generated[random.IntN(len(w.generated))], random.IntN(servicesEach), random.IntN(perService)}
		}
		if !e.replace {
			isUnready[e.place], recoveries = true, append(recoveries, edit{place: e.place})
		}
		edits = append(edits, e)
	}
	return edits
}

// recoveries make every pod ready.
func (w *world) recoveries() (edits []edit) {
	for _, m := range w.generated {
		m.mu.Lock()
		for service, pods := range m.pods {
			for slot, p := range pods {
				if !p.ready {
					edits = append(edits, edit{place: place{m, service, slot}})
				}
			}
		}
		m.mu.Unlock()
	}
	return edits
}

// exported is a pod as the catalog should have it.
type exported struct {
	pod
	cluster string
}

// truth has every pod, by its Consul name.
type truth map[string][]exported

func (w *world) truth() truth {
	t := truth{}
	for _, m := range w.members {
		m.mu.Lock()
		for service, pods := range m.pods {
			for _, p := range pods {
				t[m.names[service]] = append(t[m.names[service]], exported{p, m.id})
			}
		}
		m.mu.Unlock()
	}
	return t
}

// slice is a Service of a timed cluster as it is now.
func (m *member) slice(service int) *discoveryv1.EndpointSlice {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := slice(m.names[service], service*perService, perService)
	for slot, p := range m.pods[service] {
		e := &s.Endpoints[slot]
		e.Addresses[0], e.Conditions.Ready, e.Conditions.Serving = p.address, &p.ready, &p.ready
	}
	return s
}

func (*member) Current() bool { return true }

func (m *member) Services() (services []string) {
	for _, name := range m.names {
		services = append(services, namespace+"/"+name)
	}
	return services
}

func (m *member) Describe(service string) *rollcallv1.ServiceUpdate {
	m.mu.Lock()
	defer m.mu.Unlock()
	for n, name := range m.names {
		if name != service[len(namespace+"/"):] {
			continue
		}
		m.described[n] = m.made[n]
		definition := &rollcallv1.Definition{ConsulName: name, Tags: []string{"k8s"}}
		update := &rollcallv1.ServiceUpdate{Service: service, State: &rollcallv1.ServiceUpdate_Definition{Definition: definition}}
		for _, p := range m.pods[n] {
			update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{
				Address: p.address, Port: 8080, Ready: p.ready, NodeName: "node-1", Zone: "zone-1", RefKind: "Pod", RefName: "pod-" + p.address,
			})
		}
		return update
	}
	return nil
}

// onDescribed is for stream.Config.
func (m *member) onDescribed() (acked func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	described := m.described
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.acked = described
	}
}

// unacked counts the changes that no writer has acked.
func (m *member) unacked() (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for service, made := range m.made {
		count += made - m.acked[service]
	}
	return count
}
