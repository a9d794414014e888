package writer

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// feedBuffer is how far a reader may fall behind before changes are skipped.
const feedBuffer = 4096

// feed passes committed changes to those who watch them, and never waits for one.
type feed struct {
	mu      sync.Mutex
	readers map[*feedReader]struct{}
}

type feedReader struct {
	cluster, service string
	changes          chan *rollcallv1.WatchChangesResponse
	skipped          uint64
}

func newFeed() *feed { return &feed{readers: map[*feedReader]struct{}{}} }

func (f *feed) subscribe(cluster, service string) (changes <-chan *rollcallv1.WatchChangesResponse, cancel func()) {
	reader := &feedReader{cluster: cluster, service: service, changes: make(chan *rollcallv1.WatchChangesResponse, feedBuffer)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers[reader] = struct{}{}
	return reader.changes, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.readers, reader)
	}
}

func (f *feed) publish(cluster string, changes []plan.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for reader := range f.readers {
		if reader.cluster != "" && reader.cluster != cluster {
			continue
		}
		for _, change := range changes {
			if !belongsTo(change.Subject(), reader.service) {
				continue
			}
			select {
			case reader.changes <- &rollcallv1.WatchChangesResponse{Time: timestamppb.Now(), Change: change.Proto(cluster), Skipped: reader.skipped}:
				reader.skipped = 0
			default:
				reader.skipped++
			}
		}
	}
}

// belongsTo matches "namespace/name" or a Consul name. An empty service matches all.
func belongsTo(stored *catalog.Stored, service string) bool {
	service = strings.TrimSpace(service)
	return service == "" || strings.EqualFold(stored.Service, service) || strings.EqualFold(stored.Name, service)
}

func (s inspectService) WatchChanges(request *rollcallv1.WatchChangesRequest, call rollcallv1.InspectService_WatchChangesServer) error {
	ctx, end, err := s.w.calls.begin(call.Context())
	if err != nil {
		return err
	}
	defer end()
	return s.w.statusOf(ctx, s.watch(ctx, request, call))
}

func (s inspectService) watch(ctx context.Context, request *rollcallv1.WatchChangesRequest, call rollcallv1.InspectService_WatchChangesServer) error {
	clusterID, err := scope(ctx, request.GetClusterId())
	if err != nil {
		return err
	}
	changes, cancel := s.w.feed.subscribe(clusterID, request.GetService())
	defer cancel()
	if err := s.elsewhere(ctx, clusterID); err != nil {
		return err
	}
	if err := call.SendHeader(metadata.MD{}); err != nil {
		return err
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case change := <-changes:
			err = call.Send(change)
		case <-ticker.C:
			if len(changes) == 0 && s.w.foreign(s.w.records.of(clusterID)) {
				err = s.elsewhere(ctx, clusterID)
			}
		}
	}
	return err
}

// elsewhere returns a redirect if another writer has the cluster's stream.
func (s inspectService) elsewhere(ctx context.Context, clusterID string) error {
	if clusterID == "" {
		return nil
	}
	entry, err := record.Read(ctx, s.w.env.Consul, clusterID)
	if err == nil && s.w.foreign(entry) {
		return redirect(entry)
	}
	return err
}

// foreign reports whether another writer has the cluster's stream.
func (w *Writer) foreign(entry record.Entry) bool {
	return entry.Connected() && entry.Session != w.presence.session() && entry.Writer != w.config.Address
}
