package sim

import "time"

// slotInterval is short beside any latency, yet has many nanoseconds to choose from.
const slotInterval = 50 * time.Microsecond

// slot is one nanosecond of every slotInterval.
//
// Go picks at random among timers that fire together and among a select's ready
// cases, and no seed changes that. So whatever reaches a process first waits for
// a slot of its own, and the seed decides the order in place of the runtime.
type slot time.Duration

func newSlot(rng *random) slot { return slot(rng.below(int(slotInterval))) }

// await returns at once during the slot, so it does not matter in how many
// pieces something arrives.
func (s slot) await() {
	now := time.Duration(time.Now().UnixNano()) % slotInterval
	time.Sleep((time.Duration(s) - now + slotInterval) % slotInterval)
}
