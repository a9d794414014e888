package server

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/policy"
)

// admittedStreams ends a Sync stream when the policy for its cluster changes. The
// writer checks the policy only at a Hello, and a stream can last for months.
type admittedStreams struct {
	policy *policy.File

	mu   sync.Mutex
	open map[*admittedStream]struct{}
}

type admittedStream struct {
	grpc.ServerStream
	all *admittedStreams
	ctx context.Context
	end context.CancelCauseFunc

	// These are guarded by all.mu, and set by the first Hello.
	clusterID string
	rules     *policy.Rules
}

func (a *admittedStreams) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if a.policy == nil || info.FullMethod != rollcallv1.SyncService_Sync_FullMethodName {
		return handler(service, stream)
	}
	s := &admittedStream{ServerStream: stream, all: a}
	s.ctx, s.end = context.WithCancelCause(stream.Context())
	defer s.end(nil)
	a.mu.Lock()
	a.open[s] = struct{}{}
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.open, s)
	}()
	return handler(service, s)
}

func (a *admittedStreams) recheck() {
	if a.policy == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	rules := a.policy.Rules()
	for s := range a.open {
		if s.rules == nil {
			continue
		}
		if !rules.Agree(s.rules, s.clusterID) {
			s.end(status.Error(codes.Unavailable, "the writer's policy for this cluster changed; connect again"))
		}
		s.rules = rules
	}
}

func (s *admittedStream) Context() context.Context { return s.ctx }

// RecvMsg records the rules before the writer checks the Hello. An edit that falls
// between the two may then end the stream needlessly, but is never missed.
func (s *admittedStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	if request, ok := message.(*rollcallv1.SyncRequest); ok && err == nil && request.GetHello() != nil {
		s.all.mu.Lock()
		defer s.all.mu.Unlock()
		if s.rules == nil {
			s.clusterID, s.rules = request.GetHello().GetClusterId(), s.all.policy.Rules()
		}
	}
	return err
}
