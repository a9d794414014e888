package keep

import (
	"slices"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// View is all that the rules see.
type View struct {
	Policy
	Clock
	Handover record.Handover
	Marks    plan.Marks
	Names    plan.Names
	Service  func(id string) Service
}

// Clock says how recent the writer's knowledge is. Time alone ends no wait: the
// news that would make the removal needless may still be on its way.
type Clock struct {
	Now time.Time
	// Snapshot is when the latest snapshot began to arrive.
	Snapshot time.Time
	// Heard is when the watcher last confirmed that its view is current. It is zero if the view has been in
	// doubt since Snapshot.
	Heard time.Time
}

// Service is what one Service wants and has.
type Service struct {
	ID     string
	Want   *desired.Service
	Stored []*catalog.Stored
	News   News
}

// deleted reports whether a delta has deleted the Service.
func (s Service) deleted() bool { return s.Want == nil && s.News.emptied }

// StoredNames returns the folded Consul names of the instances.
func (s Service) StoredNames() (names []string) {
	for i, stored := range s.Stored {
		if i > 0 && stored.Name == s.Stored[i-1].Name {
			continue
		}
		if name := catalog.Fold(stored.Name); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// service adds to a Service the lookups that are built only when a rule needs them.
type service struct {
	Service
	losses []loss

	byKey       map[catalog.Key]*catalog.Wanted
	leftOutKeys map[catalog.Key]bool
	told        *witness
}

// described returns the endpoint with a key, or nil.
func (s *service) described(key catalog.Key) *catalog.Wanted {
	if s.byKey == nil {
		s.byKey = map[catalog.Key]*catalog.Wanted{}
		for wanted := range s.Want.Described() {
			s.byKey[wanted.Key] = wanted
		}
	}
	return s.byKey[key]
}

// wants reports whether an endpoint with a key has an address.
func (s *service) wants(key catalog.Key) bool {
	same := s.described(key)
	return same != nil && !same.Endpoint.GetAddressUnknown()
}

func (s *service) leftOut(key catalog.Key) bool {
	if s.leftOutKeys == nil {
		s.leftOutKeys = map[catalog.Key]bool{}
		for _, wanted := range s.Want.LeftOut {
			s.leftOutKeys[wanted.Key] = true
		}
	}
	return s.leftOutKeys[key]
}

func (s *service) witness() *witness {
	if s.told == nil {
		s.told = witnessOf(s.Want)
	}
	return s.told
}

// instance is what one rule is asked about.
type instance struct {
	*catalog.Stored
	folded string
	// name is what the Service has under the instance's Consul name.
	name desired.Name
	// outgoing is set if the instance is from before a handover.
	outgoing bool
	service  *service
	view     *judgement
	rule     *rule
}

// waiting reports whether the rule's wait for this instance has already begun.
func (i *instance) waiting() bool {
	_, ok := i.view.table.wait(i.Service, i.rule.waitOf(i.Stored))
	return ok
}

// judgement holds the state of one call of Judge.
type judgement struct {
	View
	table *Table
	// holding is set while every loss is held.
	holding bool

	services     map[string]*service
	replacements map[string]rollcallv1.Health
}

func (j *judgement) service(id string) *service {
	if j.services[id] == nil {
		j.services[id] = &service{Service: j.Service(id)}
	}
	return j.services[id]
}

// hasReplacement reports whether Consul has a ready instance of the present cluster under an instance's
// name. A drained or stale instance replaces only an instance whose status is no better.
func (j *judgement) hasReplacement(i *instance) bool {
	best, known := j.replacements[i.folded]
	if !known {
		best = j.bestReady(i.folded)
		j.replacements[i.folded] = best
	}
	return best != rollcallv1.Health_HEALTH_UNSPECIFIED && best <= j.Marks.IfReady(i.Service, i.Name).Proto()
}

// bestReady returns the best status among a name's instances that are ready both in Kubernetes and in Consul.
func (j *judgement) bestReady(name string) (best rollcallv1.Health) {
	for _, id := range j.Names.Sharing(name) {
		s, health := j.service(id), j.Marks.IfReady(id, name)
		isReady := func(stored *catalog.Stored) bool {
			wanted := s.described(stored.Key)
			return wanted != nil && wanted.Endpoint.GetReady() && wanted.IsAt(stored) && catalog.Fold(stored.Name) == name &&
				stored.Check.WasReady() && stored.Check.Status == health.Status
		}
		if (best == 0 || health.Proto() < best) && slices.ContainsFunc(s.Stored, isReady) {
			best = health.Proto()
		}
	}
	return best
}
