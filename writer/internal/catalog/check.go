package catalog

import (
	"strings"
	"time"
	"unique"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// checkName is the name that consul-k8s gives its checks too.
const checkName = "Kubernetes Readiness Check"

// checkType is consul-k8s's too. Without a type, Consul's UI shows a Serf check. Older
// servers drop it, so it is sent with every write and never compared.
const checkType = "kubernetes-readiness"

// Health is a check's status with the output that goes with it. Outputs are
// constant so that only a change of status is ever written.
type Health struct{ Status, Output string }

const staleOutput = "Was ready, but rollcall has lost contact with the cluster"

var (
	Ready         = Health{"passing", "Ready in Kubernetes"}
	NotReady      = Health{"critical", "Not ready in Kubernetes"}
	StaleWarning  = Health{"warning", staleOutput}
	StaleCritical = Health{"critical", staleOutput}
)

// HealthOf returns the health of a check in Consul.
func HealthOf(check *consul.Check) Health {
	return Health{unique.Make(check.Status).Value(), unique.Make(check.Output).Value()}
}

// drainedOutput starts the output of a check that would pass but for a drain.
const drainedOutput = "Drained by "

// Drained returns the health of a ready endpoint under a drain. Only critical stops every consumer:
// by their own docs, Fabio and consul-template drop a warning, but Consul DNS, Traefik, HAProxy and Envoy
// serve it. Weights would not do either: none may be 0, DNS has them only in SRV records, Traefik
// and Fabio ignore them, HAProxy takes 1 to 256 as equal, and Envoy caps them at 128.
func Drained(by string, since time.Time, reason string) Health {
	output := drainedOutput + by + " at " + since.UTC().Format(time.RFC3339)
	if reason != "" {
		output += ": " + reason
	}
	return Health{"critical", output}
}

func (h Health) IsDrained() bool { return strings.HasPrefix(h.Output, drainedOutput) }

// BySilence is the author named in the drain of a silent cluster.
const BySilence = "--on-stale=auto"

func (h Health) IsSilenced() bool { return strings.HasPrefix(h.Output, drainedOutput+BySilence+" ") }

// WasReady reports whether the check passes, or would but for a stale lease or a drain.
func (h Health) WasReady() bool {
	return h.Status == Ready.Status || h.Output == staleOutput || h.IsDrained()
}

func (h Health) Proto() rollcallv1.Health {
	switch h.Status {
	case "":
		return rollcallv1.Health_HEALTH_UNSPECIFIED
	case Ready.Status:
		return rollcallv1.Health_HEALTH_PASSING
	case StaleWarning.Status:
		return rollcallv1.Health_HEALTH_WARNING
	}
	return rollcallv1.Health_HEALTH_CRITICAL
}

// Tally counts instances by their health. An instance that an operator has drained counts as Drained, not
// Critical. An instance without a check counts as Passing, because Consul serves it.
type Tally struct{ Passing, Warning, Critical, Drained int }

func (t *Tally) add(h Health, n int) {
	switch status := h.Proto(); {
	case status == rollcallv1.Health_HEALTH_WARNING:
		t.Warning += n
	case status != rollcallv1.Health_HEALTH_CRITICAL:
		t.Passing += n
	case h.IsDrained() && !h.IsSilenced():
		t.Drained += n
	default:
		t.Critical += n
	}
}

// Check is the readiness check of an instance. The zero value is no check.
type Check struct {
	ID string
	Health
	Name  string
	Notes string
}

// addedNotes is on the checks of instances to which consul-k8s gives none. A
// release finds them by it.
const addedNotes = "Added by rollcall: follows the endpoints behind this address"

// Added reports whether consul-k8s would never update the check.
func (c Check) Added() bool { return c.Notes == addedNotes }

// Check returns the check that the instance should have. An existing check keeps
// its ID.
func (w *Wanted) Check(instanceID, checkID string, health Health) Check {
	if checkID == "" {
		checkID = rules.NamespaceOf(w.Shared.Service) + "/" + instanceID
	}
	check := Check{ID: checkID, Name: checkName, Health: health}
	if addsCheck(w.Endpoint.GetKind()) {
		check.Notes = addedNotes
	}
	return check
}

func addsCheck(kind rollcallv1.EndpointKind) bool { return kind != Pod && kind != Ingress }

// remadeNotes is on a check that was made without a description of its endpoint.
const remadeNotes = "Made again by rollcall, after something had deleted it"

// RemadeCheck returns a check for an instance that has lost its own.
func (s *Stored) RemadeCheck(health Health) Check {
	return Check{ID: rules.NamespaceOf(s.Service) + "/" + s.ID, Name: checkName, Health: health, Notes: remadeNotes}
}

// On returns the check as Consul stores it for an instance.
func (c Check) On(node, instanceID, consulName string) consul.Check {
	return consul.Check{
		Node: node, ID: c.ID, Name: c.Name, Status: c.Status, Output: c.Output, Notes: c.Notes,
		ServiceID: instanceID, ServiceName: consulName, Type: checkType,
	}
}
