package oracle

import (
	"cmp"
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
	// inherited counts the instances that the cluster had at the Welcome, and those that it might adopt.
	inherited int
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
	acked    uint64
	// rejected has the Services that Consul or the limit may have kept from being written, and failing those of Consul alone.
	rejected, failing map[string]bool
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
	// name is its Consul name, even if it has no instance.
	name     string
	backends backends
	// deleted is set if a delta has deleted the Service.
	deleted bool
}

// Open returns the observer of a new stream.
func (o *Oracle) Open(writer string) *Stream {
	return &Stream{oracle: o, writer: writer, opened: time.Now(), versions: map[string][]version{}, rejected: map[string]bool{}, failing: map[string]bool{}}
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
	if status.Code(err) == codes.InvalidArgument {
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
	next := map[string]version{}
	for _, service := range s.oracle.servicesOf(s.hello.GetClusterId()) {
		next[service.Name] = cmp.Or(s.arriving[service.Name], s.arriving[service.namespace()+"/*"]).version(s.sequence, s.oracle.config)
	}
	s.expectHold(next)
	s.snapshots = append(s.snapshots, snapshot{s.sequence, s.oracle.readAt[snapshotID{helloOf(s.hello), s.sequence}], s.began})
	for name, v := range next {
		s.addVersion(name, v)
	}
	s.services, s.arriving = s.arriving, nil
}

func (s *Stream) endDelta() {
	apply(s.services, s.parts)
	for _, update := range s.parts {
		name := update.GetService()
		v := s.services[name].version(s.sequence, s.oracle.config)
		if s.services[name] == nil {
			v.backends, v.deleted = noBackends, true
		}
		s.addVersion(name, v)
		s.doubtHold(name, v.Want)
	}
	s.parts = nil
}

func (s *Stream) addVersion(name string, v version) {
	s.noteLosses(name, v.Want)
	s.noteReplacements(v.Want)
	s.versions[name] = append(s.live(name), v)
}

func (o *Oracle) servicesOf(cluster string) (services []Service) {
	for service := range o.truth {
		if service.Cluster == cluster {
			services = append(services, service)
		}
	}
	return services
}

// live returns the versions of a Service on which the writer may be acting.
func (s *Stream) live(name string) []version { return s.versions[name] }

func (s *Stream) anyLive(name string, holds func(Want) bool) bool {
	return slices.ContainsFunc(s.live(name), func(v version) bool { return holds(v.Want) })
}

// Sent checks a message that the writer is about to send.
func (s *Stream) Sent(response *rollcallv1.SyncResponse) {
	s.oracle.mu.Lock()
	defer s.oracle.mu.Unlock()
	switch m := response.GetMessage().(type) {
	case *rollcallv1.SyncResponse_Welcome:
		s.inherited = s.oracle.now.count(s.hello.GetClusterId()) + s.oracle.now.count("")
	case *rollcallv1.SyncResponse_Rejection:
		switch service := m.Rejection.GetService(); m.Rejection.GetReason() {
		case rollcallv1.RejectionReason_REJECTION_REASON_ADDRESS_UNKNOWN, rollcallv1.RejectionReason_REJECTION_REASON_REFUSED:
		case rollcallv1.RejectionReason_REJECTION_REASON_LIMIT:
			s.rejected[service] = true
		default:
			s.rejected[service], s.failing[service] = true, true
		}
	case *rollcallv1.SyncResponse_Ack:
		s.checkAck(m.Ack.GetSequence())
	}
}
