package store

import (
	"context"
	"errors"
	"sync"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// claimAttempts bounds the races for one claim that a cluster loses before it backs off.
// Only other writers take part in them.
const claimAttempts = 5

// withClaim repeats an attempt that lost a race. The claim is read before the
// attempt looks at the node, so that its guard covers what the attempt saw.
func (s *Store) withClaim(ctx context.Context, node string, attempt func(record.Claim) error) error {
	endTurn, err := s.env.claims.take(ctx, catalog.Fold(node))
	if err != nil {
		return err
	}
	defer endTurn()
	for n := 1; ; n++ {
		claim, err := record.ReadClaim(ctx, s.env.Consul, node)
		if err != nil {
			return err
		}
		if err := attempt(claim); !s.lostRace(err) || n == claimAttempts {
			return err
		}
	}
}

// lostRace reports a conflict over anything but the fence.
func (s *Store) lostRace(err error) bool {
	return errors.Is(err, consul.ErrConflict) && s.state != Unfenced
}

// turns lets one cluster at a time work on a node's claim, so that the clusters of one
// writer never race for it. The zero value is ready for use.
type turns struct {
	taken sync.Map // by folded node, a channel that is closed at the turn's end
}

func (t *turns) take(ctx context.Context, node string) (end func(), _ error) {
	mine := make(chan struct{})
	for {
		other, isTaken := t.taken.LoadOrStore(node, mine)
		if !isTaken {
			return func() { t.taken.Delete(node); close(mine) }, nil
		}
		ended, _ := other.(chan struct{})
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
