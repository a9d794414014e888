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

// policedStreams are the Sync streams that a policy admitted. The writer asks
// the policy only at a Hello, and a stream can last for months.
type policedStreams struct {
	policy *policy.File

	mu   sync.Mutex
	open map[*policedStream]struct{}
}

type policedStream struct {
	grpc.ServerStream
	all *policedStreams
	ctx context.Context
	end context.CancelCauseFunc

	// These are guarded by all.mu, and set by the first Hello.
	clusterID string
	rules     *policy.Rules
}

func (p *policedStreams) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if p.policy == nil || info.FullMethod != rollcallv1.SyncService_Sync_FullMethodName {
		return handler(service, stream)
	}
	s := &policedStream{ServerStream: stream, all: p}
	s.ctx, s.end = context.WithCancelCause(stream.Context())
	defer s.end(nil)
	p.mu.Lock()
	p.open[s] = struct{}{}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, s)
	}()
	return handler(service, s)
}

func (p *policedStreams) review() {
	if p.policy == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	rules := p.policy.Rules()
	for s := range p.open {
		if s.rules == nil {
			continue
		}
		if !rules.Agree(s.rules, s.clusterID) {
			s.end(status.Error(codes.Unavailable, "the writer's policy for this cluster changed; connect again"))
		}
		s.rules = rules
	}
}

func (s *policedStream) Context() context.Context { return s.ctx }

// RecvMsg notes the rules before the writer asks them, so that an edit between
// the two ends the stream needlessly and is never missed.
func (s *policedStream) RecvMsg(message any) error {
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
