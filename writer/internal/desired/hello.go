package desired

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

const (
	maxUIDBytes     = 128
	maxWatcherBytes = 256
	maxSyncTagBytes = 1024
	minHeartbeat    = 100 * time.Millisecond
	// maxLeaseTime keeps sums of durations far from overflow.
	maxLeaseTime = 10 * 365 * 24 * time.Hour
)

// Hello checks a stream's first message and returns a copy with the lease and
// the heartbeat interval filled in.
func Hello(hello *rollcallv1.Hello) (*rollcallv1.Hello, error) {
	switch {
	case hello == nil:
		return nil, status.Error(codes.FailedPrecondition, "a stream starts with a hello")
	case hello.GetProtocolVersion() != rules.ProtocolVersion:
		return nil, status.Errorf(codes.FailedPrecondition, "the hello has protocol_version %d; this writer speaks %d",
			hello.GetProtocolVersion(), rules.ProtocolVersion)
	}
	hello = proto.CloneOf(hello)
	if hello.Lease == nil {
		hello.Lease = &rollcallv1.LeasePolicy{}
	}
	lease := hello.Lease
	if lease.OnStale == rollcallv1.StaleAction_STALE_ACTION_UNSPECIFIED {
		lease.OnStale = rollcallv1.StaleAction_STALE_ACTION_KEEP
	}
	err := errors.Join(
		checkIdentity(hello),
		checkPlacement(hello),
		checkSettings(hello),
		fill(&hello.AddressGrace, "address_grace", 0, 0, maxLeaseTime),
		fill(&lease.Ttl, "lease.ttl", rules.DefaultLeaseTTL, rules.MinLeaseTTL, maxLeaseTime),
		fill(&lease.ExpireAfter, "lease.expire_after", rules.DefaultExpireAfter, 0, maxLeaseTime),
	)
	if _, known := rollcallv1.StaleAction_name[int32(lease.OnStale)]; err == nil && !known {
		err = fmt.Errorf("lease.on_stale has the unknown value %d", lease.OnStale)
	}
	if third := lease.Ttl.AsDuration() / 3; err == nil {
		err = fill(&hello.HeartbeatInterval, "heartbeat_interval", third, minHeartbeat, third)
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return hello, nil
}

func checkIdentity(hello *rollcallv1.Hello) error {
	switch {
	case hello.GetClusterUid() == "" || len(hello.GetClusterUid()) > maxUIDBytes:
		return fmt.Errorf("cluster_uid must have 1 to %d bytes", maxUIDBytes)
	case len(hello.GetWatcher()) > maxWatcherBytes:
		return fmt.Errorf("watcher must have at most %d bytes", maxWatcherBytes)
	case hello.Term != nil && !hello.Term.IsValid():
		return errors.New("term is not a time between the years 1 and 9999")
	}
	return rules.ClusterID(hello.GetClusterId())
}

func checkPlacement(hello *rollcallv1.Hello) error {
	if tag := hello.GetAdoption().GetSyncTag(); hello.Adoption != nil && (tag == "" || len(tag) > maxSyncTagBytes) {
		return fmt.Errorf("adoption.sync_tag must have 1 to %d bytes", maxSyncTagBytes)
	}
	if hello.GetNodeName() == "" {
		return nil
	}
	return rules.NodeName(hello.GetNodeName())
}

func checkSettings(hello *rollcallv1.Hello) error {
	size := 0
	for key, value := range hello.GetSettings() {
		size += max(len(key), 1) + len(value)
	}
	if size > rules.MaxSettingsBytes {
		return fmt.Errorf("settings must have at most %d bytes", rules.MaxSettingsBytes)
	}
	return nil
}

// fill gives an unset duration its default, and checks one that is set.
func fill(field **durationpb.Duration, name string, standard, least, most time.Duration) error {
	if *field == nil {
		*field = durationpb.New(standard)
	}
	if d := (*field).AsDuration(); !(*field).IsValid() || d < least || d > most {
		return fmt.Errorf("%s is %v; it must be from %v to %v", name, d, least, most)
	}
	return nil
}
