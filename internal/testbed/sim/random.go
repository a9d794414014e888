package sim

import (
	"math/rand/v2"
	"sync"
	"time"
)

// random is a seeded source of random numbers, safe for concurrent use.
type random struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newRandom(seed int, stream uint64) *random {
	return &random{source: rand.New(rand.NewPCG(uint64(seed), stream))}
}

func (r *random) below(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source.IntN(n)
}

func (r *random) oneIn(n int) bool { return r.below(n) == 0 }

func (r *random) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + r.below(int(limit)))
}

// faultDuration is how long a fault lasts: within a heartbeat, a lease, a request's
// timeout or a Consul session, or beyond them all.
func (r *random) faultDuration() time.Duration {
	return r.upTo(pick(r, 200*time.Millisecond, 3*time.Second, 12*time.Second, 25*time.Second, time.Minute))
}

func pick[T any](r *random, choices ...T) T { return choices[r.below(len(choices))] }
