package store

import (
	"context"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	// sweepAtOnce is how many instances a writer may have before it spreads the sweep.
	sweepAtOnce = 10_000
	// sweepWithin leaves a spread sweep some seconds of its minute for reading and repairing.
	sweepWithin = 55 * time.Second
)

// Survey is what one period's audits learn from Consul, once for all of a writer's clusters.
//
// A node's index shows any edit of its instances, but nothing shows an edit of its checks short
// of reading them all, which is the sweep. A large catalog's sweep is spread over several surveys.
// Each then lists the checks that do not pass, so that a changed status never waits for it.
type Survey struct {
	// Number counts the periods since a writer's first survey, and grows with each survey.
	// So slow surveys skip numbers, and do not stretch the sweep.
	Number int
	// At is a time before the stamp was asked for, and Stamped one after it had come.
	At, Stamped time.Time
	// Stamp is zero if Consul gave none.
	Stamp consul.Stamp
	// Spread is how many numbers in a row sweep every node once.
	Spread int

	// failing holds the checks that do not pass, by node and check ID, both folded. It is nil unless the sweep is spread.
	failing         map[string]map[string]catalog.Health
	indexes, hashes sharedReads[uint64]
	// bounded is set if Affords has a limit, and afforded counts towards it.
	bounded  bool
	afforded atomic.Int64
}

// Surveyor makes a writer's surveys, one each Period.
type Surveyor struct {
	Env    *Env
	Period time.Duration
	first  time.Time
	last   *Survey
}

// Next surveys the catalog for clusters that have so many instances in all. After an
// error the survey is still of use: it has the audits look at everything.
func (s *Surveyor) Next(ctx context.Context, instances int) (_ *Survey, err error) {
	last := s.last
	if last == nil {
		last, s.first = &Survey{}, time.Now()
	}
	next := &Survey{Number: max(last.Number, int(time.Since(s.first)/s.Period)) + 1, At: time.Now(), Spread: 1}
	next.indexes.keep, next.hashes.keep, s.last = true, true, next
	next.Stamp, err = s.Env.Consul.Probe(ctx)
	next.Stamped = time.Now()
	spread, edited := int(sweepWithin/s.Period), s.Env.edited.Swap(false)
	if err != nil || instances <= sweepAtOnce || spread <= 1 {
		return next, err
	}
	next.failing = last.failing
	if next.failing == nil || next.Stamp != last.Stamp || next.Stamp == (consul.Stamp{}) {
		next.failing, err = s.failingChecks(ctx)
	}
	if err == nil {
		next.Spread, next.bounded = spread, !edited && next.Stamp.Index() >= last.Stamp.Index()
	}
	return next, err
}

func (s *Surveyor) failingChecks(ctx context.Context) (map[string]map[string]catalog.Health, error) {
	failing := map[string]map[string]catalog.Health{}
	err := s.Env.Consul.WalkFailingChecks(ctx, func(check *consul.Check) {
		node := catalog.Fold(check.Node)
		if failing[node] == nil {
			failing[node] = map[string]catalog.Health{}
		}
		failing[node][catalog.Fold(check.ID)] = catalog.HealthOf(check)
	})
	if err != nil {
		return nil, err
	}
	return failing, nil
}

// Sweeps reports whether the node's turn in the sweep has come since the survey with a number.
// The turn follows from the name, so it is the same for all clusters on the node.
func (s *Survey) Sweeps(node string, since int) bool {
	offset := int(crc32.ChecksumIEEE([]byte(catalog.Fold(node))) >> 8)
	return (s.Number+offset)/s.Spread != (since+offset)/s.Spread
}

// Affords reports whether a node that only a full read can audit is read for this survey, and counts it if so.
// The others wait for the sweep. Otherwise a large fleet's own churn would have all of it read each period.
// There is no limit after a sign of a restore: an outside edit, or an index that has fallen.
func (s *Survey) Affords(node *catalog.Node) bool {
	size := int64(len(node.Own))
	return !s.bounded || s.afforded.Add(size)-size < sweepAtOnce
}

// Contradicts reports whether the survey shows a status that is not the known one. written holds the
// instances that were written since At, of which the survey says nothing.
func (s *Survey) Contradicts(node *catalog.Node, written map[catalog.Ref]time.Time) bool {
	return s.failing != nil && !node.Matches(s.failing[catalog.Fold(node.Name)], written)
}
