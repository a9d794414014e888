package console

import (
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

func TestStatusShowsAClustersConditionsWithTheirCures(t *testing.T) {
	w := newFakeWriter()
	w.clusters = []*rollcallv1.Cluster{{Id: "eu", Conditions: []*rollcallv1.Condition{{Message: "it is cold", Cure: "heat it"}, {Subject: "shop/web", Message: "it is cold"}}}}
	c, stdout, _ := w.serve(t)
	if must(c.Status(t.Context(), "")) {
		t.Error("the cluster is healthy")
	}
	stdout.expect(t, "it is cold", "Needs attention: eu: it is cold; heat it")
}

func TestAWriterThatGivesNoConditionsDoesNotPassForHealthy(t *testing.T) {
	w := newFakeWriter()
	w.clusters, w.outdated = []*rollcallv1.Cluster{{Id: "eu"}}, true
	c, _, stderr := w.serve(t)
	if must(c.Status(t.Context(), "")) {
		t.Error("the cluster is healthy")
	}
	stderr.expect(t, "earlier version")
}

func TestStatusSaysHowMuchOfAListIsLeftOut(t *testing.T) {
	w := newFakeWriter()
	w.clusters = []*rollcallv1.Cluster{{Id: "eu", Stream: &rollcallv1.StreamStatus{
		Rejections: []*rollcallv1.Rejection{{Service: "shop/api", Message: "too large"}}, RejectionCount: 4,
	}}}
	c, stdout, _ := w.serve(t)
	must(c.Status(t.Context(), "eu"))
	stdout.expect(t, "Cluster: eu", "too large and 3 more")
}

func TestStatusSaysWhatASilenceSparesAndWhatWasPutBack(t *testing.T) {
	w := newFakeWriter()
	w.clusters = []*rollcallv1.Cluster{{
		Id: "eu", State: rollcallv1.LeaseState_LEASE_STATE_STALE, PutBack: "the end of a drain",
		Silence: &rollcallv1.Drain{By: "--on-stale=auto", SparedNames: []string{"solo"}, SparedCount: 1200},
	}}
	c, stdout, _ := w.serve(t)
	must(c.Status(t.Context(), ""))
	stdout.expect(t, "eu: the whole cluster, by --on-stale=auto", "sparing 1200 names: solo and 1199 more)", "restore of Consul: eu: at", "the end of a drain")
	must(c.Status(t.Context(), "eu"))
	stdout.expect(t, "serves them: solo and 1199 more", "restore of Consul: at")
}

func TestAdviceIsShownAndNeedsNoAttention(t *testing.T) {
	w := newFakeWriter()
	w.clusters = []*rollcallv1.Cluster{{Id: "eu", Connected: true, Stream: &rollcallv1.StreamStatus{Advice: []string{"set a capacity"}}}}
	c, stdout, _ := w.serve(t)
	if !must(c.Status(t.Context(), "")) || !must(c.Status(t.Context(), "eu")) {
		t.Errorf("the cluster is not healthy: %s", stdout)
	}
	stdout.expect(t, "Advice: eu: set a capacity", "Advice: set a capacity")
}
