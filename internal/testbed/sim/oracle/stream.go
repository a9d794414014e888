package oracle

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// hello identifies a stream by the fields of its Hello that the record repeats.
type hello struct {
	watcher string
	term    int64
	attempt uint64
}

func helloOf(h *rollcallv1.Hello) hello {
	return hello{h.GetWatcher(), h.GetTerm().AsTime().UnixNano(), h.GetAttempt()}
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
	opened time.Time
	closed bool
	limit  int // 0 if it is out of reach
	// unlocked is set while the stream is open and its record has lost its lock,
	// with a Consul session. Other writers then cannot know of its renewals.
	unlocked bool
	// released is set once the writer has given up the record. It no longer
	// reads the stream, so a heartbeat that is still on its way renews nothing.
	released bool
	renewals []time.Time

	services map[string]*description // nil before the first complete snapshot
	arriving map[string]*description // the snapshot that has begun
	parts    []*rollcallv1.ServiceUpdate
	sequence uint64
	// versions holds what each Service has called for since the last ack.
	versions map[string][]version
	rejected map[string]bool
	// snapshots are the last that was acked, and the complete ones after it.
	snapshots []snapshot
	began     time.Time // when the arriving snapshot did
	hold      hold
}

type snapshot struct {
	sequence uint64
	// read is when the watcher read the cluster for it, and arrived when it began to reach the writer.
	read, arrived time.Time
}

func (s *Stream) cluster() *clusterState { return s.oracle.cluster(s.hello.GetClusterId()) }

type version struct {
	sequence uint64
	Want
}

// Open returns the observer of a new stream.
func (o *Oracle) Open(writer string) *Stream {
	return &Stream{oracle: o, writer: writer, opened: time.Now(), versions: map[string][]version{}, rejected: map[string]bool{}}
}

// HasRecord reports whether the cluster's record names this stream.
func (s *Stream) HasRecord() bool {
	o := s.oracle
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.author(RecordOf(o.now.State, s.hello.GetClusterId())) == s
}

// Limit says how many instances the writer allows the stream's cluster.
func (s *Stream) Limit(instances int) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	s.limit = instances
}

// Close notes that the writer has ended the stream, and with what error.
func (s *Stream) Close(err error) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	s.closed = true
	if status.Code(err) == codes.ResourceExhausted {
		s.cluster().refusedAt = time.Now()
	}
}

// Received notes a message that the writer is about to get.
func (s *Stream) Received(request *rollcallv1.SyncRequest) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	switch m := request.GetMessage().(type) {
	case *rollcallv1.SyncRequest_Hello:
		s.hello, s.renewals = m.Hello, []time.Time{time.Now()}
		s.oracle.streams[helloOf(m.Hello)] = s
	case *rollcallv1.SyncRequest_Heartbeat:
		if m.Heartbeat.GetRenew() && !s.released {
			s.renewals = append(s.renewals, time.Now())
		}
	case *rollcallv1.SyncRequest_SnapshotBegin:
		s.arriving, s.sequence, s.began = map[string]*description{}, m.SnapshotBegin.GetSequence(), time.Now()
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
	wants := map[string]Want{}
	for name, d := range s.arriving {
		wants[name] = d.want(s.oracle.config.AddressOf)
	}
	s.expectHold(wants)
	s.snapshots = append(s.snapshots, snapshot{s.sequence, s.oracle.readAt[snapshotID{helloOf(s.hello), s.sequence}], s.began})
	for name := range s.versions {
		if s.arriving[name] == nil {
			s.addVersion(name, Want{})
		}
	}
	for name, want := range wants {
		s.addVersion(name, want)
	}
	s.services, s.arriving = s.arriving, nil
}

func (s *Stream) endDelta() {
	apply(s.services, s.parts)
	for _, update := range s.parts {
		want := s.services[update.GetService()].want(s.oracle.config.AddressOf)
		s.addVersion(update.GetService(), want)
		s.release(update.GetService(), want)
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
		if m.Rejection.GetReason() != rollcallv1.RejectionReason_REJECTION_REASON_ADDRESS_UNKNOWN {
			s.rejected[m.Rejection.GetService()] = true
		}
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
	for len(s.snapshots) > 1 && s.snapshots[1].sequence <= sequence {
		s.snapshots = s.snapshots[1:]
	}
	record := RecordOf(o.now.State, cluster)
	if o.author(record) != s {
		return // the catalog has moved on
	}
	if !s.closed && s.opened.After(s.cluster().refusedAt) {
		s.cluster().refusedAt = time.Time{}
	}
	s.confirmHold(sequence)
	for service := range o.truth {
		if service.Cluster == cluster && !s.rejected[service.Name] && !o.disturbed(service) {
			s.checkAck(sequence, service, record)
		}
	}
}

func (s *Stream) checkAck(sequence uint64, service Service, record Record) {
	versions, have := s.live(service.Name), s.oracle.now.own[service]
	if len(versions) == 0 || versions[0].sequence > sequence {
		return
	}
	acked := versions[0].Want
	for _, instance := range instancesOf(have, acked) {
		superseded := s.anyLive(service.Name, func(later Want) bool {
			return later.Refused || later.Instances[instance] != acked.Instances[instance] || later.Blank[instance] != acked.Blank[instance]
		})
		_, wanted := acked.Instances[instance]
		// A snapshot that came before the delta was written may have had the name held.
		nameIsLost := s.anyLive(service.Name, func(want Want) bool { return !namesOf(want.Instances)[fold(instance.Name)] })
		held := !record.HeldSince.IsZero() && nameIsLost ||
			!wanted && s.mayKeepOutgoing(record, service.Name, have[instance])
		if !superseded && !held && !matches(have[instance], acked, instance) {
			s.oracle.violated(AcksAreTrue, "at ack %d of %v %v: %s", sequence, service, instance, contrast(have[instance], acked, instance))
		}
	}
}
