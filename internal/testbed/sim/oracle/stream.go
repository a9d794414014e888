package oracle

import (
	"slices"
	"strings"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// hello identifies a stream by the fields of its Hello that the record repeats.
type hello struct {
	watcher string
	term    int64
	attempt uint64
}

// author returns the stream that holds a record, or nil if a writer holds it for upkeep.
func (o *Oracle) author(r Record) *Stream {
	if r.Holder != r.Stream {
		return nil
	}
	return o.streams[hello{r.Watcher, r.Term.UnixNano(), r.Attempt}]
}

// Stream is what one stream has told a writer, by the rules of the protocol.
type Stream struct {
	oracle *Oracle
	hello  *rollcallv1.Hello
	writer string
	closed bool
	// unlocked is set while the stream is open and its record has lost its lock,
	// with a Consul session. Other writers then cannot know of its renewals.
	unlocked bool
	renewals []time.Time

	services map[string]*description // nil before the first complete snapshot
	arriving map[string]*description // the snapshot that has begun
	parts    []*rollcallv1.ServiceUpdate
	sequence uint64
	// versions holds what each Service has called for since the last ack.
	versions map[string][]version
	rejected map[string]bool
	hold     hold
}

type version struct {
	sequence uint64
	Want
}

// Open returns the observer of a new stream.
func (o *Oracle) Open(writer string) *Stream {
	return &Stream{oracle: o, writer: writer, versions: map[string][]version{}, rejected: map[string]bool{}}
}

// Close notes that the writer has ended the stream.
func (s *Stream) Close() {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	s.closed = true
}

// Received notes a message that the writer is about to get.
func (s *Stream) Received(request *rollcallv1.SyncRequest) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	switch m := request.GetMessage().(type) {
	case *rollcallv1.SyncRequest_Hello:
		s.hello, s.renewals = m.Hello, []time.Time{time.Now()}
		s.oracle.streams[hello{m.Hello.GetWatcher(), m.Hello.GetTerm().AsTime().UnixNano(), m.Hello.GetAttempt()}] = s
	case *rollcallv1.SyncRequest_Heartbeat:
		if m.Heartbeat.GetRenew() {
			s.renewals = append(s.renewals, time.Now())
		}
	case *rollcallv1.SyncRequest_SnapshotBegin:
		s.arriving, s.sequence = map[string]*description{}, m.SnapshotBegin.GetSequence()
	case *rollcallv1.SyncRequest_SnapshotChunk:
		apply(s.arriving, m.SnapshotChunk.GetServices())
	case *rollcallv1.SyncRequest_SnapshotEnd:
		s.endSnapshot()
	case *rollcallv1.SyncRequest_Delta:
		s.parts, s.sequence = append(s.parts, m.Delta.GetServices()...), m.Delta.GetSequence()
		if !m.Delta.GetMore() {
			s.endDelta()
		}
	}
}

func (s *Stream) endSnapshot() {
	s.expectHold()
	for name := range s.versions {
		if s.arriving[name] == nil {
			s.addVersion(name, Want{})
		}
	}
	for name, d := range s.arriving {
		s.addVersion(name, d.want())
	}
	s.services, s.arriving = s.arriving, nil
}

func (s *Stream) endDelta() {
	apply(s.services, s.parts)
	for _, update := range s.parts {
		s.addVersion(update.GetService(), s.services[update.GetService()].want())
		delete(s.hold.services, update.GetService())
	}
	s.parts = nil
}

func (s *Stream) addVersion(name string, want Want) {
	s.versions[name] = append(s.live(name), version{s.sequence, want})
}

// live returns the versions of a Service on which the writer may be acting.
func (s *Stream) live(name string) []version {
	if s.versions[name] == nil && s.services != nil {
		return []version{{}}
	}
	return s.versions[name]
}

func (s *Stream) anyLive(name string, holds func(Want) bool) bool {
	return slices.ContainsFunc(s.live(name), func(v version) bool { return holds(v.Want) })
}

// Sent checks a message that the writer is about to send.
func (s *Stream) Sent(response *rollcallv1.SyncResponse) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	switch m := response.GetMessage().(type) {
	case *rollcallv1.SyncResponse_Rejection:
		s.rejected[m.Rejection.GetService()] = true
	case *rollcallv1.SyncResponse_Ack:
		s.acked(m.Ack.GetSequence())
	}
}

func (s *Stream) acked(sequence uint64) {
	o, cluster := s.oracle, s.hello.GetClusterId()
	if s.services == nil || sequence > s.sequence {
		o.violated(AcksAreTrue, "%s got ack %d, which it has not sent in full", cluster, sequence)
	}
	for name, versions := range s.versions {
		for len(versions) > 1 && versions[1].sequence <= sequence {
			versions = versions[1:]
		}
		s.versions[name] = versions
	}
	record := RecordOf(o.now.State, cluster)
	if o.author(record) != s {
		return // the catalog has moved on
	}
	for service := range o.truth {
		if service.Cluster == cluster && !s.rejected[service.Name] && !o.disturbed(service) {
			s.checkAck(sequence, service, !record.HeldSince.IsZero())
		}
	}
}

func (s *Stream) checkAck(sequence uint64, service Service, holding bool) {
	versions, have := s.live(service.Name), s.oracle.now.own[service]
	if len(versions) == 0 || versions[0].sequence > sequence || holding && versions[0].empty() {
		return
	}
	acked := versions[0].Want
	for _, instance := range instancesOf(have, acked) {
		superseded := s.anyLive(service.Name, func(later Want) bool {
			return later.Refused || later.Instances[instance] != acked.Instances[instance]
		})
		if !superseded && !matches(have[instance], acked, instance) {
			s.oracle.violated(AcksAreTrue, "at ack %d of %v %v: %s", sequence, service, instance, contrast(have[instance], acked, instance))
		}
	}
}

// description is a Service as the messages so far describe it.
type description struct {
	definition *rollcallv1.Definition // nil if it is refused
	endpoints  map[identity]*rollcallv1.Endpoint
}

type identity struct {
	portName, host string
	port           uint32
}

func identityOf(e *rollcallv1.Endpoint) identity {
	if e.GetKind() == rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT {
		return identity{e.GetPortName(), e.GetNodeName(), 0}
	}
	return identity{e.GetPortName(), e.GetAddress(), e.GetPort()}
}

func apply(services map[string]*description, updates []*rollcallv1.ServiceUpdate) {
	for _, update := range updates {
		name := update.GetService()
		if services[name] == nil || update.GetRefusal() != nil {
			services[name] = &description{endpoints: map[identity]*rollcallv1.Endpoint{}}
		}
		if update.GetDefinition() != nil {
			services[name].definition = update.GetDefinition()
		}
		for _, e := range update.GetEndpoints() {
			services[name].endpoints[identityOf(e)] = e
		}
		for _, e := range update.GetRemovedEndpoints() {
			delete(services[name].endpoints, identityOf(e))
		}
		if update.GetRemoval() != nil {
			delete(services, name)
		}
	}
}

func (d *description) want() Want {
	if d == nil {
		return Want{}
	}
	want := Want{Refused: d.definition == nil, Instances: map[Instance]Look{}}
	for _, e := range d.endpoints {
		name := strings.TrimSuffix(d.definition.GetConsulName()+"-"+e.GetPortName(), "-")
		want.Instances[Instance{name, e.GetAddress(), int(e.GetPort())}] = Look{
			Tags: strings.Join(d.definition.GetTags(), ","), Version: d.definition.GetMeta()["version"], Pod: e.GetRefName(), Ready: e.GetReady(),
		}
	}
	return want
}
