package fleet

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// Datacenter returns the writer's Consul datacenter, or "" if it is not known.
func (f *Fleet) Datacenter() string { return f.Env.Consul.Datacenter() }

// Greeting is the first message of a stream, in either direction.
type Greeting interface {
	GetClusterId() string
	GetDatacenter() string
}

// CheckDatacenter refuses a hello that is meant for another datacenter. Taking it
// would move the cluster here, and leave it to expire where it is used.
func (f *Fleet) CheckDatacenter(hello Greeting) error {
	wanted, own := strings.TrimSpace(hello.GetDatacenter()), f.Datacenter()
	if wanted == "" || own == "" || strings.EqualFold(wanted, own) {
		return nil
	}
	plain := status.Newf(codes.FailedPrecondition, "cluster %q syncs to Consul datacenter %.80q, and writer %q writes to %q",
		hello.GetClusterId(), wanted, f.Address, own)
	detailed, err := plain.WithDetails(&rollcallv1.ProbeResponse{Datacenter: own})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}
