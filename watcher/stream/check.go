package stream

import "time"

// freshFor is how long a Source that was just read needs no check.
const freshFor = time.Second

// requestFirstSnapshot has the Source checked first, unless it is fresh. A standby
// whose watch has stalled would otherwise remove what the last leader added.
func (s *session) requestFirstSnapshot() {
	if at := s.resyncedAt.Load(); at != nil && time.Since(*at) < freshFor {
		s.backlog.requestSnapshot()
		return
	}
	s.requestCheckedSnapshot()
}

// requestCheckedSnapshot never blocks.
func (s *session) requestCheckedSnapshot() {
	if s.config.Check == nil {
		s.backlog.requestSnapshot()
		return
	}
	select {
	case s.checkWanted <- struct{}{}:
	default:
	}
}

// runChecks answers requestCheckedSnapshot until the stream ends.
func (s *session) runChecks() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.checkWanted:
		}
		if s.check() {
			s.backlog.requestSnapshot()
		}
	}
}

// check checks again if a request came meanwhile, since the writer takes the next
// snapshot for its answer. It does so only once, so that a run of requests cannot
// keep every snapshot back.
func (s *session) check() bool {
	agreed := s.config.Check(s.ctx)
	select {
	case <-s.checkWanted:
		return s.config.Check(s.ctx)
	default:
		return agreed
	}
}
