// Package store reads one cluster's nodes and commits its changes under the
// fence. It decides nothing: it only knows how far its own knowledge can be trusted.
package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/metrics"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Env is what a writer's clusters share.
type Env struct {
	Consul  *consul.Client
	Log     *slog.Logger
	Metrics *metrics.Set
	// Committed hears of every committed batch. It must not block.
	Committed func(cluster string, changes []plan.Change)
	// LogChanges logs every change, in place of a summary of removals.
	LogChanges bool

	listings sharedReads[*catalog.Listing]
	claims   turns
	// edited is set if a read has shown an outside edit since the last survey.
	edited atomic.Bool
}

// State says how far a store can be trusted.
type State int

const (
	// Unread has a good fence, but its inventory may be out of date. Load leads to Trusted.
	Unread State = iota
	// Trusted has an inventory that differs from Consul only by outside edits.
	Trusted
	// Unfenced has sent a request that may yet be committed, or has had its record
	// changed. Nothing may be written before RenewFence, which leads to Unread.
	Unfenced
)

// Store is a Reader with the right to write. One goroutine owns it.
type Store struct {
	*Reader
	fence      *record.Fence
	state      State
	lastCommit time.Time
	written    map[catalog.Ref]time.Time
}

// New returns the store of a cluster whose fence has just been taken. See NewReader for adoption.
func New(env *Env, fence *record.Fence, adoption record.Adoption) *Store {
	return &Store{Reader: NewReader(env, fence.Cluster, adoption), fence: fence, written: map[catalog.Ref]time.Time{}}
}

func (s *Store) State() State { return s.state }

func (s *Store) LastCommit() time.Time { return s.lastCommit }

// WrittenSince returns the instances that were written at a time or later, and forgets the earlier writes.
func (s *Store) WrittenSince(since time.Time) map[catalog.Ref]time.Time {
	recent := map[catalog.Ref]time.Time{} // A map never shrinks.
	for ref, at := range s.written {
		if !at.Before(since) {
			recent[ref] = at
		}
	}
	s.written = recent
	return recent
}

func (s *Store) Record() record.Record { return s.fence.Record }

// SetRecord replaces the record, in one transaction with further operations.
func (s *Store) SetRecord(ctx context.Context, next record.Record, along ...consul.Op) error {
	return s.noteOutcome(s.fence.Update(ctx, next, along...))
}

// DeleteRecord ends the cluster. The store is of no use afterwards.
func (s *Store) DeleteRecord(ctx context.Context) error { return s.noteOutcome(s.fence.Delete(ctx)) }

// Load reads all of the cluster's nodes afresh. The store must not be Unfenced.
func (s *Store) Load(ctx context.Context, layout plan.Layout) error {
	if err := s.ReadAll(ctx, s.Record(), layout); err != nil {
		return err
	}
	s.state = Trusted
	return nil
}

// Distrust has the nodes read again before anything more is planned.
func (s *Store) Distrust() {
	if s.state == Trusted {
		s.state = Unread
	}
}

// VerifyFence takes the index at which a listing showed the record, or 0 if it
// showed none. A listing may only be behind, so a different index is checked first.
func (s *Store) VerifyFence(ctx context.Context, listed uint64) {
	if listed != s.fence.Index && !s.fence.Intact(ctx) {
		s.state = Unfenced
	}
}

// RenewFence voids every request that an Unfenced store has sent. It fails with
// record.ErrLost if the cluster has been taken over.
func (s *Store) RenewFence(ctx context.Context) error {
	if s.state != Unfenced {
		return nil
	}
	if err := s.fence.Renew(ctx); err != nil {
		if !errors.Is(err, record.ErrLost) && !errors.Is(err, record.ErrUnreadable) {
			s.env.Metrics.CountError(err)
		}
		return err
	}
	s.state = Unread
	return nil
}

// noteOutcome must see the error of every transaction, and returns it. A failure
// of the guard, at operation 0, is also how Consul says that it failed to commit.
func (s *Store) noteOutcome(err error) error {
	s.env.Metrics.CountError(err)
	rollback, rolledBack := errors.AsType[consul.Rollback](err)
	switch {
	case err == nil, errors.Is(err, consul.ErrDenied), errors.Is(err, consul.ErrUnacceptable):
	case !rolledBack || slices.ContainsFunc(rollback, func(f consul.Failure) bool { return f.Op == 0 }):
		s.state = Unfenced
	}
	return err
}

// Read is Reader.Read. After a failure the inventory lacks a node, so all are read again.
func (s *Store) Read(ctx context.Context, nodes ...string) ([]catalog.Difference, error) {
	found, err := s.Reader.Read(ctx, nodes...)
	if err != nil {
		s.Distrust()
	}
	return found, err
}
