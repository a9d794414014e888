package consul

import (
	"cmp"
	"sync"
	"time"
)

const (
	// slowAnswer is how much longer than the quickest a transaction may take, with those that
	// Consul applies before it. Another client's write waits about as long.
	slowAnswer = 60 * time.Millisecond
	// leastScans takes a server some 15 ms. If so few are slow, something else
	// is, and fewer would only be slower.
	leastScans = 40_000
)

// pace limits transactions by how long Consul takes to apply them. It applies one at a
// time, and current servers scan all of a node's checks for each instance written there.
// The zero value is ready for use.
type pace struct {
	mu sync.Mutex
	// extra is how many scans beyond leastScans have proved to be quick.
	extra int
	// quickest is the least time that any transaction took: that of the network and the disk.
	quickest time.Duration
}

func (p *pace) scans() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return leastScans + p.extra
}

// note takes in the time of a committed transaction. One that was far from the limit says nothing of it.
func (p *pace) note(scans int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quickest = min(cmp.Or(p.quickest, took), took)
	took -= p.quickest
	switch limit := leastScans + p.extra; {
	case took > slowAnswer && scans > leastScans:
		p.extra = max(min(limit, scans*3/4)-leastScans, 0)
	case took < slowAnswer*3/4 && scans > limit/2:
		p.extra += limit / 16
	}
}
