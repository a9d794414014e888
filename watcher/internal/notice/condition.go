package notice

import (
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/internal/rules"
)

// Condition is one thing that is wrong.
type Condition struct {
	// Subject is a Service, as "namespace/name", or "" for the cluster.
	Subject string
	Reason  Reason
	// Cure is "" if the message ends with its own.
	Message, Cure string
	// Since is when the condition began. The Reporter sets it.
	Since time.Time
}

// Each returns a condition for each message.
func Each(subject string, reason Reason, messages ...string) (conditions []Condition) {
	for _, message := range messages {
		conditions = append(conditions, Condition{Subject: subject, Reason: reason, Message: message})
	}
	return conditions
}

// Text is the message with the cure.
func (c Condition) Text() string {
	return rules.ConditionText(&rollcallv1.Condition{Message: c.Message, Cure: c.Cure})
}

// identity is the same for as long as a condition lasts.
func (c Condition) identity() [3]string {
	if c.Reason.counts {
		c.Message = logonce.OfText(c.Message)
	}
	return [3]string{c.Subject, c.Reason.Name, c.Message}
}

// Reason is a kind of condition.
type Reason struct {
	// Name is what metrics and a Service's status call it.
	Name string
	// Partial is set if the fault affects only a part of the Service, and the rest works.
	Partial bool
	// FollowsPods is set if the condition can come and go with no change to the Service.
	FollowsPods bool
	// event is the reason shown in Events and the log. A Service's condition without it is normal,
	// and is not logged or counted.
	event string
	// counts is set if the message has numbers that change while the condition lasts.
	counts bool
}

const eventRejected, eventImport = "SyncRejected", "ImportWarning"

// The reasons of a Service.
var (
	Warning     = Reason{Name: "Warning", event: "SyncWarning", Partial: true}
	Refused     = Reason{Name: "Refused", event: "SyncRefused"}
	NoInstances = Reason{Name: "NoInstances", FollowsPods: true}

	ImportWarning = Reason{Name: "ImportWarning", event: eventImport, Partial: true, FollowsPods: true}
	ImportRefused = Reason{Name: "ImportRefused", event: eventImport}
	ImportEmpty   = Reason{Name: "ImportEmpty", event: eventImport, FollowsPods: true}
	// ImportFailing may also be the cluster's.
	ImportFailing = Reason{Name: "ImportFailing", event: eventImport, counts: true}
)

// The reasons of the cluster.
var (
	ViewNotCurrent  = Reason{Name: "ViewNotCurrent"}
	NoWriter        = Reason{Name: "NoWriter"}
	NamespaceFrozen = Reason{Name: "NamespaceFrozen"}
	ImportsBehind   = Reason{Name: "ImportsBehind", counts: true}
	ImportsHeld     = Reason{Name: "ImportsHeld", counts: true}
	StatusUnwritten = Reason{Name: "StatusUnwritten"}
	// ExternalNamesUnkept means that nothing updates the ExternalName Services that consul-k8s has left.
	ExternalNamesUnkept = Reason{Name: "ExternalNamesUnkept", counts: true}
)

// rejections maps each of the writer's rejection reasons to a Reason, and to a cure if its messages have none.
var rejections = map[rollcallv1.RejectionReason]Condition{
	rollcallv1.RejectionReason_REJECTION_REASON_PART_OMITTED:    {Reason: Reason{Name: "PartOmitted", event: eventRejected, Partial: true}},
	rollcallv1.RejectionReason_REJECTION_REASON_TAG_DENIED:      {Reason: Reason{Name: "PartOmitted", event: eventRejected, Partial: true}},
	rollcallv1.RejectionReason_REJECTION_REASON_ADDRESS_UNKNOWN: {Reason: Reason{Name: "AddressUnknown", event: "AddressUnknown", Partial: true}},
	rollcallv1.RejectionReason_REJECTION_REASON_CONTESTED:       {Reason: Reason{Name: "Contested", event: eventRejected}},
	rollcallv1.RejectionReason_REJECTION_REASON_LIMIT:           {Reason: Reason{Name: "OverLimit", event: eventRejected, FollowsPods: true}},
	rollcallv1.RejectionReason_REJECTION_REASON_POLICY: {
		Reason: Reason{Name: "Forbidden", event: eventRejected}, Cure: "change the Service, or have the writer's --policy-file allow it",
	},
	rollcallv1.RejectionReason_REJECTION_REASON_CONSUL: {
		Reason: Reason{Name: "ConsulRefuses", event: eventRejected, FollowsPods: true}, Cure: "the writer retries, and its log says more",
	},
}

// Rejected returns the conditions for a writer's rejections.
func Rejected(received []*rollcallv1.Rejection) (conditions []Condition) {
	for _, rejection := range received {
		c, known := rejections[rejection.GetReason()]
		if !known {
			c.Reason = Reason{Name: Refused.Name, event: eventRejected}
		}
		c.Subject, c.Message = rejection.GetService(), rejection.GetMessage()
		conditions = append(conditions, c)
	}
	return conditions
}
