package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/cluster"
)

const (
	// namedServices is how many Services a condition on kept instances names.
	namedServices = 3
	// rejectionsPerReason bounds the conditions of single Services, and so the series of their metric.
	rejectionsPerReason = 10

	cureForAlive = "a watcher says that the cluster lives, but cannot reach the API server, so check that"
)

// account is a cluster's description, to which conditions are added. Each condition gives the next step
// for its own cause. A step that removes instances is suggested only if nothing else ends the condition in
// time.
type account struct {
	*rollcallv1.Cluster
	// status comes from this writer's stream. Without a stream, it has at most a Summary of what is stored.
	status cluster.Status
}

func (a account) add(reason string, since *timestamppb.Timestamp, message, cure string) *rollcallv1.Condition {
	condition := &rollcallv1.Condition{Reason: reason, Message: message, Cure: cure, Since: since}
	a.Conditions = append(a.Conditions, condition)
	return condition
}

func (a account) has(reasons ...string) bool {
	return slices.ContainsFunc(a.GetConditions(), func(c *rollcallv1.Condition) bool { return slices.Contains(reasons, c.GetReason()) })
}

// addAbsence adds a condition if no watcher is connected, or the lease is stale.
func (a account) addAbsence() {
	stale := a.GetState() == rollcallv1.LeaseState_LEASE_STATE_STALE
	if a.GetConnected() && !stale {
		return
	}
	reason, message := "Disconnected", "no watcher is connected"
	if stale {
		expiry := "never expires"
		if a.GetExpiresAt() != nil {
			expiry = "expires at " + rules.TimeText(a.GetExpiresAt())
		}
		reason, message = "Stale", fmt.Sprintf("stale since %s, and %s%s", rules.TimeText(a.GetStaleSince()), expiry, a.staleChecks())
	}
	// A certificate that expired after the lease went stale is not why the watcher left.
	went := time.Now()
	if stale {
		went = a.GetStaleSince().AsTime()
	}
	var cure string
	switch certificate := a.GetCertificateExpiresAt(); {
	case stale && a.GetStuck() != "":
		cure = "see why it is stuck"
	case a.GetConnected():
		cure = "the watcher is not renewing, so check its contact with the API server"
	case a.GetAlive():
		cure = cureForAlive
	case certificate != nil && certificate.AsTime().Before(went):
		reason, message = "CertificateExpired", "the watcher's certificate expired at "+rules.TimeText(certificate)+"; "+message
		cure = fmt.Sprintf("renew it, as with `rollcall certs cluster %s --overwrite`, and the watcher connects by itself", a.GetId())
	case a.GetSuccessorUid() != "":
		cure = "start the watcher of the cluster to which the ID is offered, or read its log"
	case a.drainedWhole():
		cure = fmt.Sprintf("it is drained, so when that work is done, start its watcher and run `rollcall undrain %s`", a.GetId())
	default:
		cure = "start its watcher, or read the watcher's log"
	}
	a.add(reason, a.GetStaleSince(), message, cure)
}

func (a account) drainedWhole() bool {
	return slices.ContainsFunc(a.GetDrains(), func(d *rollcallv1.Drain) bool { return d.GetService() == "" })
}

// staleChecks says what --on-stale=auto has made of a stale cluster's checks.
func (a account) staleChecks() string {
	switch silence := a.GetSilence(); {
	case silence.GetSparedCount() > 0:
		return fmt.Sprintf("; it is silent, so its checks are critical, but for %s that too little else serves", rules.Plural(silence.GetSparedCount(), "name"))
	case silence != nil:
		return "; it is silent and others serve its names, so its checks are critical"
	case a.GetLease().GetOnStale() != rollcallv1.StaleAction_STALE_ACTION_AUTO:
		return ""
	case a.GetConnected() || a.GetAlive():
		return "; it is not silent, so its checks stay as they are"
	}
	return "; its checks stay as they are until a writer hears from another cluster"
}

// addCopies tells of other clusters that have been refused for using the ID.
func (a account) addCopies(refusals []*rollcallv1.HelloRefusal) {
	for _, r := range refusals {
		if r.GetClusterId() != a.GetId() || r.GetReason() != rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_DUPLICATE || r.GetUid() == a.GetUid() {
			continue
		}
		a.RefusedClusters = append(a.RefusedClusters, &rollcallv1.RefusedCluster{Uid: r.GetUid(), Watcher: r.GetWatcher(), Time: r.GetTime()})
		if r.GetUid() == a.GetHandover().GetFromUid() {
			a.add("IDCopied", nil, fmt.Sprintf("watcher %q, of the cluster that had this ID before the handover, still runs and is refused", r.GetWatcher()), "stop it")
			continue
		}
		cures := []string{
			fmt.Sprintf("if it is this same cluster under other rights, pass `--cluster-uid %s` to its watcher", a.GetUid()),
			fmt.Sprintf("if it is another cluster, give it a --cluster-id of its own or, if it is to replace this one, run `rollcall handover %s --to-uid UID`", a.GetId()),
		}
		// A watcher whose rights were narrowed finds another UID, and then leaves its own cluster without a watcher.
		if a.GetConnected() {
			slices.Reverse(cures)
		}
		a.add("IDCopied", nil, fmt.Sprintf("watcher %q, of another cluster with UID %q, was refused at %s for using this ID, and nothing of that cluster is in Consul; "+
			"this row is the cluster with UID %q", r.GetWatcher(), r.GetUid(), rules.TimeText(r.GetTime()), a.GetUid()), strings.Join(cures, "; "))
	}
}

func (a account) addTwins() {
	for _, twin := range a.GetStaleTwins() {
		a.add("StaleTwin", nil, twin+" is a stale record of the same cluster, and its instances stay beside these",
			fmt.Sprintf("if the cluster's ID has changed, run `rollcall purge %s`", twin))
	}
}

// keptCures say what ends each reason, and when a reap is right.
var keptCures = map[rollcallv1.KeptReason]struct{ cure, reapIf string }{
	rollcallv1.KeptReason_KEPT_REASON_REFUSED:    {cure: "correct what is rejected"},
	rollcallv1.KeptReason_KEPT_REASON_LEFTOVER:   {"see that consul-k8s no longer syncs", "they are to go"},
	rollcallv1.KeptReason_KEPT_REASON_BLANK:      {cure: "restore the address of the load balancer, Ingress or Node, or correct the watcher's flags"},
	rollcallv1.KeptReason_KEPT_REASON_UNREPLACED: {"give each name a ready endpoint", "it is to go"},
	rollcallv1.KeptReason_KEPT_REASON_HELD:       {"correct the watcher's selection and naming flags, or restore the Services, endpoints or addresses", "the loss is intended"},
}

// addKept adds a condition for each reason to keep instances. It suggests `reap` only if a reap would work.
func (a account) addKept(canReap bool) {
	for _, group := range a.GetKept() {
		reason, cure := enumWords(group.GetReason(), "KEPT_REASON_"), keptCures[group.GetReason()]
		message := fmt.Sprintf("kept as %s: %s", reason, rules.Plural(group.GetInstanceCount(), "instance"))
		if total := group.GetServiceCount(); total > 0 {
			some := rules.Some(group.GetServices(), namedServices, int(total))
			message += fmt.Sprintf(" of %s (%s)", rules.Plural(total, "Service"), some)
		}
		if group.GetUntil() != nil {
			message += ", until " + rules.TimeText(group.GetUntil())
		}
		switch {
		case cure.reapIf == "":
		case canReap:
			cure.cure += fmt.Sprintf("; if %s, run `rollcall reap %s`, with --dry-run first", cure.reapIf, a.GetId())
		default:
			cure.cure += "; nothing removes them until the watcher is connected and current"
		}
		a.add("Kept"+camel(reason), group.GetSince(), message, cure.cure)
	}
}

// addServices adds conditions for all rejections, even beyond maxListed, and for problems with imports.
// Their messages include the cures.
func (a account) addServices(rejections []*rollcallv1.Rejection) {
	named, faults := map[string]int{}, 0
	for _, rejection := range rejections {
		reason := "Service" + camel(enumWords(rejection.GetReason(), "REJECTION_REASON_"))
		if rules.IsWholeNamespace(rejection.GetService()) {
			reason = "NamespaceFrozen"
		}
		named[reason]++
		if named[reason] <= rejectionsPerReason {
			a.add(reason, nil, rejection.GetMessage(), "").Subject = rejection.GetService()
		}
		// A denied tag is the policy at work, as on every Service of a preview cluster.
		if rejection.GetReason() != rollcallv1.RejectionReason_REJECTION_REASON_TAG_DENIED {
			faults++
		}
	}
	where := fmt.Sprintf("`rollcall status %s` lists them", a.GetId())
	if faults > 0 {
		a.add("Rejections", nil, rules.Plural(faults, "rejection")+" in force", where)
	}
	switch imports := a.GetStream().GetImports(); {
	case imports.GetProblemCount() == 1 && len(imports.GetProblems()) == 1:
		problem := imports.GetProblems()[0]
		a.add("Imports", nil, "imports: "+strings.TrimPrefix(problem.GetService()+": ", ": ")+problem.GetMessage(), "")
	case imports.GetProblemCount() > 0:
		a.add("Imports", nil, "imports have "+rules.Plural(imports.GetProblemCount(), "problem"), where)
	}
}

// enumWords gives "part_omitted" for REJECTION_REASON_PART_OMITTED.
func enumWords(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

// camel gives "PartOmitted" for "part_omitted".
func camel(words string) (joined string) {
	for word := range strings.SplitSeq(words, "_") {
		joined += strings.ToUpper(word[:1]) + word[1:]
	}
	return joined
}
