package sim

import (
	"math/rand/v2"
	"sync"
	"time"
)

// dice are seeded random numbers, safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newDice(seed int, stream uint64) *dice {
	return &dice{source: rand.New(rand.NewPCG(uint64(seed), stream))}
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

func (d *dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + d.below(int(limit)))
}

// span is how long a fault lasts: within a heartbeat, a lease, a request's
// timeout or a Consul session, or beyond them all.
func (d *dice) span() time.Duration {
	return d.upTo(pick(d, 200*time.Millisecond, 3*time.Second, 12*time.Second, 25*time.Second, time.Minute))
}

func pick[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }
