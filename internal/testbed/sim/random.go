package sim

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// random is a seeded source of random numbers, for one goroutine. If goroutines
// shared one, the scheduler would decide which of them gets which number.
type random struct{ source *rand.Rand }

func newRandom(seed int, stream uint64) *random {
	return &random{rand.New(rand.NewPCG(uint64(seed), stream))}
}

// randomFor returns the source for an event that happens now. Its numbers depend
// only on the seed, the clock and the event's description, and not on what
// other goroutines have drawn.
func (w *world) randomFor(event ...any) *random {
	hash := fnv.New64a()
	fmt.Fprintln(hash, time.Now().UnixNano(), event)
	return newRandom(w.seed, hash.Sum64())
}

func (r *random) below(n int) int { return r.source.IntN(n) }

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
