package desired

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

type hello = rollcallv1.Hello

func leastHello() *hello { return &hello{ProtocolVersion: 1, ClusterId: "east", ClusterUid: "uid"} }

func TestAHelloGetsItsDefaults(t *testing.T) {
	want := leastHello()
	want.HeartbeatInterval = durationpb.New(10 * time.Second)
	want.Lease = &rollcallv1.LeasePolicy{
		Ttl: durationpb.New(30 * time.Second), OnStale: rollcallv1.StaleAction_STALE_ACTION_KEEP, ExpireAfter: durationpb.New(72 * time.Hour),
	}
	got, err := Hello(leastHello())
	if diff := cmp.Diff(want, got, protocmp.Transform()); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}

	never := leastHello()
	never.Lease = &rollcallv1.LeasePolicy{ExpireAfter: durationpb.New(0)}
	if got, err := Hello(never); err != nil || got.GetLease().GetExpireAfter().AsDuration() != 0 {
		t.Errorf("an explicit expire_after of 0 became %v, %v", got, err)
	}
}

func TestABadHelloNamesItsField(t *testing.T) {
	for text, spoil := range map[string]func(*hello){
		"cluster ID":         func(h *hello) { h.ClusterId = "a--b" },
		"cluster_uid":        func(h *hello) { h.ClusterUid = "" },
		"node name":          func(h *hello) { h.NodeName = "../kv" },
		"adoption.sync_tag":  func(h *hello) { h.Adoption = &rollcallv1.Adoption{} },
		"lease.ttl":          func(h *hello) { h.Lease = &rollcallv1.LeasePolicy{Ttl: durationpb.New(time.Second)} },
		"lease.expire_after": func(h *hello) { h.Lease = &rollcallv1.LeasePolicy{ExpireAfter: durationpb.New(-time.Second)} },
		"lease.on_stale":     func(h *hello) { h.Lease = &rollcallv1.LeasePolicy{OnStale: 9} },
		"heartbeat_interval": func(h *hello) { h.HeartbeatInterval = durationpb.New(11 * time.Second) },
	} {
		h := leastHello()
		spoil(h)
		if _, err := Hello(h); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
