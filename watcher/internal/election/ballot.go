package election

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/rollcall/rollcall/internal/backoff"
)

var errReplaced = errors.New("the Lease has another holder")

// ballot is the Lease as the elector of one campaign sees it.
type ballot struct {
	*lock
	offer *offer
	path  Path
	// gaveWay is set if the candidate's last term ended while it reached no writer.
	gaveWay bool
	// end ends the campaign, and the term with it.
	end context.CancelFunc
	won atomic.Bool
}

// Get shows an offered Lease as vacant to a standby that would do better.
func (b *ballot) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := b.lock.Get(ctx)
	switch {
	case err != nil || record.HolderIdentity == b.Identity():
		return record, raw, err
	case b.won.Load():
		b.end() // The elector would lead on until its deadline for renewing.
		// An elector that is releasing the Lease would clear it whoever holds it.
		return nil, nil, errReplaced
	case !b.offer.seen.Load() || !b.path.Current() || !b.path.Reaches(ctx):
		return record, raw, nil
	}
	// The writers may just have come back for the leader too.
	backoff.Sleep(ctx, min(standbyDelay, b.path.Patience/3))
	record, raw, err = b.lock.Get(ctx)
	if err == nil && b.offer.seen.Load() {
		record.HolderIdentity = ""
		raw = append(raw, "offered"...) // The elector ignores a record whose bytes it knows.
	}
	return record, raw, err
}

func (b *ballot) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return b.noteWin(b.lock.Create(ctx, record))
}

// Update lets the others go first if the candidate gave way and still reaches no
// writer. If one of them takes the Lease meanwhile, the update is a conflict.
func (b *ballot) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if b.gaveWay && !b.won.Load() && !b.path.Reaches(ctx) {
		backoff.Sleep(ctx, standbyDelay)
	}
	return b.noteWin(b.lock.Update(ctx, record))
}

func (b *ballot) noteWin(err error) error {
	if err == nil {
		b.won.Store(true)
	}
	return err
}
