package fleet

import (
	"context"
	"hash/maphash"
	"maps"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/record"
)

const (
	// fewNames is the number of names up to which reading each name is cheaper than reading all checks, or nodes.
	fewNames = 500
	// rereadAfter bounds how long a new instance without a check goes unseen.
	rereadAfter = 15 * time.Minute
)

var censusSeed = maphash.MakeSeed()

// census finds the passing instances under the Consul names of silent clusters, and shares the reads
// between those clusters. With more than fewNames, it reads all passing checks, and then rereads only the
// names whose checks have changed.
type census struct {
	consul *consul.Client
	// reading lets concurrent callers share the read of a name.
	reading *singleflight.Group

	// The locks are held across requests, so a wait for one must end with its context.
	mu    *semaphore.Weighted
	names map[string]*counted
	// checks is nil while there are at most fewNames.
	checks  *passingChecks
	checked time.Time

	aliveMu    *semaphore.Weighted
	aliveUntil map[string]time.Time
	aliveRead  time.Time
}

func newCensus(client *consul.Client) census {
	return census{consul: client, reading: &singleflight.Group{}, mu: semaphore.NewWeighted(1), aliveMu: semaphore.NewWeighted(1), names: map[string]*counted{}}
}

// counted is one read of a name.
type counted struct {
	passing []guard.Instance
	read    time.Time
	// hash sums up the name's passing checks as they were before the read.
	hash uint64
}

// passingChecks is one read of all checks that pass. Its names are folded.
type passingChecks struct {
	// byName hashes the checks of each name's instances, and byNode the checks of each node itself.
	byName, byNode map[string]uint64
	// instances holds a hash for each instance that has a passing check.
	instances map[uint64]bool
}

func (p *passingChecks) add(check *consul.Check) {
	node := catalog.Fold(check.Node)
	if check.ServiceID == "" {
		p.byNode[node] += hashOf(node, check.ID)
		return
	}
	p.byName[catalog.Fold(check.ServiceName)] += hashOf(node, check.ID)
	p.instances[hashOf(node, check.ServiceID)] = true
}

// hash returns a value that changes if any of a name's passing instances stops passing. It returns 0 if
// the checks could not show such a change.
func (p *passingChecks) hash(name string, passing []guard.Instance) uint64 {
	if p == nil {
		return 0
	}
	sum := p.byName[name] + 1
	for _, instance := range passing {
		if !p.instances[hashOf(instance.Node, instance.ID)] {
			return 0
		}
		sum += p.byNode[instance.Node]
	}
	return sum
}

func hashOf(node, id string) uint64 { return maphash.Comparable(censusSeed, [2]string{node, id}) }

// passing returns a name's instances whose checks all pass.
func (c *census) passing(ctx context.Context, name string) ([]guard.Instance, error) {
	if !consul.Listable(name) {
		return nil, nil
	}
	if err := c.mu.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	err := c.check(ctx)
	known, checks := c.names[name], c.checks
	c.mu.Release(1)
	switch {
	case err != nil:
		return nil, err
	case known == nil:
	case time.Since(known.read) < lookPause/2, known.hash != 0 && known.hash == checks.hash(name, known.passing):
		return known.passing, nil
	}
	next, err, _ := c.reading.Do(name, func() (any, error) { return c.read(ctx, name, checks) })
	return next.([]guard.Instance), err
}

func (c *census) read(ctx context.Context, name string, checks *passingChecks) ([]guard.Instance, error) {
	next := &counted{read: time.Now()}
	members, _, err := c.consul.PassingMembers(ctx, name)
	if err != nil {
		return nil, err
	}
	next.passing = guard.Passing(members)
	next.hash = checks.hash(name, next.passing)
	if err := c.mu.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.mu.Release(1)
	c.names[name] = next
	return next.passing, nil
}

// check brings the hashes up to date. It needs the lock.
func (c *census) check(ctx context.Context) error {
	if time.Since(c.checked) < lookPause {
		return nil
	}
	maps.DeleteFunc(c.names, func(_ string, known *counted) bool { return time.Since(known.read) > rereadAfter })
	c.checks = nil
	if len(c.names) > fewNames {
		checks := &passingChecks{map[string]uint64{}, map[string]uint64{}, map[uint64]bool{}}
		if err := c.consul.WalkPassingChecks(ctx, checks.add); err != nil {
			return err
		}
		c.checks = checks
	}
	c.checked = time.Now()
	return nil
}

// alive is record.Alive, cached for tendEvery so that all silent clusters share one read.
func (c *census) alive(ctx context.Context) (map[string]time.Time, error) {
	if err := c.aliveMu.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.aliveMu.Release(1)
	if began := time.Now(); began.Sub(c.aliveRead) >= tendEvery {
		until, err := record.Alive(ctx, c.consul)
		if err != nil {
			return nil, err
		}
		c.aliveUntil, c.aliveRead = until, began
	}
	return c.aliveUntil, nil
}
