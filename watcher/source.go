package watcher

import (
	"slices"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/internal/notice"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// settleTime is how far one watch may lag behind another without harm.
const settleTime = 500 * time.Millisecond

// source shows the mirror to the stream client, which calls Services and
// Describe from one goroutine at a time.
type source struct {
	mirror  *mirror.Mirror
	board   *notice.Board
	changed func(services ...string)
	last    map[string]described
}

type described struct {
	update *rollcallv1.ServiceUpdate
	// settleBy is set while the Service is unsettled.
	settleBy time.Time
}

func newSource(board *notice.Board) *source {
	return &source{board: board, last: map[string]described{}}
}

func (s *source) Current() bool { return s.mirror.Trouble() == nil }

// Services also forgets those that went while no stream was open.
func (s *source) Services() []string {
	services := s.mirror.Services()
	for key := range s.last {
		if _, found := slices.BinarySearch(services, key); !found {
			s.forget(key)
		}
	}
	return services
}

func (s *source) Describe(key string) *rollcallv1.ServiceUpdate {
	service, result := s.mirror.Translate(key)
	if service == nil {
		s.forget(key)
		return nil
	}
	s.board.Translated(service, result)
	s.last[key] = s.settle(key, result)
	return s.last[key].update
}

func (s *source) forget(key string) {
	delete(s.last, key)
	s.board.Forget(key)
}

// forgetAll ends a term. Another leader may remove what was last described here,
// and settle must not bring that back in the next one.
func (s *source) forgetAll() {
	for key := range s.last {
		s.forget(key)
	}
}

// settle delays the removals, and only those, of a Service that has just become
// unsettled. Otherwise a pod that moves to a Node not yet seen, or a port renamed
// in the Service and not yet in its slices, would leave a gap.
func (s *source) settle(key string, result translate.Result) described {
	if !result.Unsettled {
		return described{update: result.Update}
	}
	last := s.last[key]
	if last.settleBy.IsZero() {
		last.settleBy = time.Now().Add(settleTime)
		time.AfterFunc(settleTime, func() { s.changed(key) })
	}
	if time.Now().Before(last.settleBy) {
		result.Update.Endpoints = withDeparted(result.Update.GetEndpoints(), last.update.GetEndpoints())
	}
	return described{update: result.Update, settleBy: last.settleBy}
}

func withDeparted(endpoints, before []*rollcallv1.Endpoint) []*rollcallv1.Endpoint {
	present := make(map[rules.Identity]bool, len(endpoints))
	for _, e := range endpoints {
		present[rules.IdentityOf(e)] = true
	}
	for _, e := range before {
		if !present[rules.IdentityOf(e)] {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}
