package plan

import (
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// readiness is what the watcher says of an instance's endpoint.
type readiness int

const (
	unknown readiness = iota // its Service is held, refused or not described yet
	ready
	notReady
)

func readinessOf(isReady bool) readiness {
	if isReady {
		return ready
	}
	return notReady
}

// status is the one place that gives a check's status. It only improves on
// current knowledge of the endpoint.
func (p Planner) status(endpoint readiness, stored catalog.Health) catalog.Health {
	health := catalog.Ready
	switch {
	case endpoint == notReady:
		return catalog.NotReady
	case p.drained.IsDrained():
		health = p.drained
	case p.OnStale == record.Warning:
		health = catalog.StaleWarning
	case p.OnStale == record.Critical:
		health = catalog.StaleCritical
	}
	if endpoint == unknown && (!stored.WasReady() || health.Proto() < stored.Proto()) {
		return stored
	}
	return health
}
