package stream

import (
	"cmp"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// pace is the timing of a stream's heartbeats. They are most of what an idle
// cluster costs its writer, so there are no more than the lease and a failover need.
type pace struct {
	// tick is how soon a heartbeat that has news is sent.
	tick time.Duration
	// renewal is the time between renewals that have none.
	renewal time.Duration
	// writer is the time between the writer's heartbeats.
	writer time.Duration
	// silence is how long the writer may send nothing.
	silence time.Duration
}

func paceOf(lease *rollcallv1.LeasePolicy) pace {
	ttl := cmp.Or(lease.GetTtl().AsDuration(), rules.DefaultLeaseTTL)
	if ttl >= rules.DefaultLeaseTTL {
		return pace{tick: time.Second, renewal: 5 * time.Second, writer: 2 * time.Second, silence: 4 * time.Second}
	}
	// A shorter lease has no seconds to spare: a standby may need 20 to take over.
	tick := min(ttl/6, time.Second)
	return pace{tick: tick, renewal: tick, writer: tick, silence: 4 * tick}
}

// renewalIsDue rounds to whole ticks, so that one which comes a moment early still counts.
func (p pace) renewalIsDue(sinceLast time.Duration) bool { return sinceLast.Round(p.tick) >= p.renewal }
