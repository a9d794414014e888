package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	auditReadsAtOnce = 2
	rereadWait       = time.Second
)

// Probe is the catalog's stamp, and a time before it was asked for. The stamp is
// zero if Consul gave none.
type Probe struct {
	Stamp consul.Stamp
	At    time.Time
}

// audit reads all of a cluster's nodes in the background, so that deltas do not
// wait for it. Probes and snapshots ask for a pass; one runs at a time.
type audit struct {
	store    *store.Store
	readers  sync.WaitGroup
	results  chan readResult
	queue    []string
	inFlight int
	// err is that of a read that this pass has had to repeat, and failingSince the first such.
	err          error
	failingSince time.Time

	current, next pass
	// audited is the probe that the last pass began with.
	audited Probe
}

// pass says what a reading of all nodes is for. The zero value is no pass.
type pass struct {
	// snapshot cannot be acked before the pass has finished; 0 for none.
	snapshot uint64
	probe    Probe
}

type readResult struct {
	read    *catalog.Read
	reading *catalog.Reading // nil if the node is as it is known
	err     error
}

// afterProbe asks for a pass unless nothing has changed. An equal stamp is not
// enough: a restore can take Consul back to exactly the audited state, and so
// undo what has been written since.
func (a *audit) afterProbe(probe Probe) {
	if probe.Stamp == (consul.Stamp{}) || probe.Stamp != a.audited.Stamp || !a.store.LastCommit().Before(a.audited.At) {
		a.next.probe = probe
	}
}

// afterSnapshot asks for a pass. If the store has yet to load the nodes, that is the pass.
func (a *audit) afterSnapshot(sequence uint64) {
	if a.store.State() != store.Trusted && a.unreadSnapshot() == 0 {
		a.current.snapshot = sequence
	} else {
		a.next.snapshot = cmp.Or(a.next.snapshot, sequence)
	}
}

// unreadSnapshot returns the first snapshot that waits for a pass, or 0.
func (a *audit) unreadSnapshot() uint64 { return cmp.Or(a.current.snapshot, a.next.snapshot) }

func (a *audit) idle() bool { return len(a.queue) == 0 && a.inFlight == 0 }

// finishedSnapshot reports whether a snapshot's pass has all its reads, and only waits for advance.
func (a *audit) finishedSnapshot() bool { return a.idle() && a.current.snapshot != 0 }

// advance starts further reads, or the next pass. It must be called between rounds.
func (a *audit) advance(ctx context.Context) {
	inventory := a.store.Inventory
	if a.idle() {
		a.current, a.next, a.err, a.failingSince = a.next, pass{}, nil, time.Time{}
		a.audited = cmp.Or(a.current.probe, a.audited)
		if a.current != (pass{}) {
			for _, node := range inventory.Nodes() {
				a.queue = append(a.queue, node.Name)
			}
		}
	}
	for ; a.inFlight < auditReadsAtOnce && len(a.queue) > 0; a.queue = a.queue[1:] {
		if inventory.Node(a.queue[0]) == nil {
			continue // It has been given up meanwhile.
		}
		read := inventory.BeginRead(a.queue[0])
		a.inFlight++
		a.readers.Go(func() {
			var reading *catalog.Reading
			err := contain.Run(func() (err error) {
				reading, err = a.store.Fetch(ctx, read)
				return err
			})
			if err != nil {
				backoff.Sleep(ctx, rereadWait)
			}
			a.results <- readResult{read, reading, err}
		})
	}
}

// merge takes in a read, and returns the outside edits that it shows.
func (a *audit) merge(result readResult) []catalog.Difference {
	a.inFlight--
	switch {
	case result.err != nil:
		if !contain.Panicked(a.err) {
			a.err, a.failingSince = result.err, cmp.Or(a.failingSince, time.Now())
		}
		a.queue = append(a.queue, result.read.Name)
	case result.reading == nil:
		result.read.Drop()
	default:
		return a.store.Inventory.Merge(result.read, *result.reading)
	}
	return nil
}
