package gate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestOnlyLivePodsThatListTheGateAreKept(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"no gate":      func(p *corev1.Pod) { p.Spec.ReadinessGates = nil },
		"another gate": func(p *corev1.Pod) { p.Spec.ReadinessGates[0].ConditionType = "lb/healthy" },
		"terminating":  func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
		"evicted":      func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed },
	} {
		pod := podWith(corev1.ContainersReady)
		change(pod)
		_, gated := Trim(pod)
		fixture.Equal(t, name, gated, false)
	}
}

func TestWhenAPodCountsAsReady(t *testing.T) {
	type states []*corev1.Pod
	var (
		starting = podWith()
		waiting  = podWith(corev1.ContainersReady)
		passed   = podWith(corev1.ContainersReady, Condition)
		ready    = podWith(corev1.ContainersReady, Condition, corev1.PodReady)
		failing  = func(p *Pod) { p.FailingSince = epoch }
	)
	withOtherGate := func(pod *corev1.Pod) *corev1.Pod {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: "lb/healthy"})
		return pod
	}
	for name, c := range map[string]struct {
		states states
		change func(*Pod)
		after  time.Duration
		want   bool
	}{
		"containers not ready":         {states: states{starting}},
		"waiting":                      {states: states{starting, waiting}, after: time.Hour, want: true},
		"another gate not passed":      {states: states{withOtherGate(podWith(corev1.ContainersReady))}},
		"another gate passed":          {states: states{withOtherGate(podWith(corev1.ContainersReady, "lb/healthy"))}, want: true},
		"just passed":                  {states: states{waiting, passed}, after: Trust - 1, want: true},
		"passed 30 s ago":              {states: states{waiting, passed}, after: Trust},
		"passed by a clock that's off": {states: states{passed}, after: -time.Hour},
		"ready, with a late slice":     {states: states{passed, ready}, want: true},
		"its node has died":            {states: states{ready, passed}},
		"its containers have failed":   {states: states{passed, podWith(Condition)}},
		"shown by this Service":        {states: states{passed}, change: func(p *Pod) { p.Shown = []string{"web"} }},
		"shown by another Service":     {states: states{passed}, change: func(p *Pod) { p.Shown = []string{"db"} }, want: true},
		"a patch has just failed":      {states: states{waiting}, change: failing, after: Trust - 1, want: true},
		"patches keep failing":         {states: states{waiting}, change: failing, after: Trust},
	} {
		pod := seen(t, c.states...)
		if c.change != nil {
			c.change(&pod)
		}
		fixture.Equal(t, name, pod.CountsAsReady("web", epoch.Add(c.after)), c.want)
	}
}

func TestEachWaitHasItsOwnTicket(t *testing.T) {
	waiting, successor, moved := podWith(corev1.ContainersReady), podWith(corev1.ContainersReady), podWith(corev1.ContainersReady)
	successor.UID, moved.Status.PodIPs[0].IP = "other", "192.0.2.2"
	fixture.Equal(t, "the same wait", seen(t, waiting, waiting).Ticket, ticket)
	fixture.Equal(t, "unready in between", seen(t, waiting, podWith(), waiting).Ticket, ticket+2)
	fixture.Equal(t, "another pod of that name", seen(t, waiting, successor).Ticket, ticket+1)
	fixture.Equal(t, "another address", seen(t, waiting, moved).Ticket, ticket+1)
	fixture.Equal(t, "passed", seen(t, waiting, podWith(corev1.ContainersReady, Condition)).Ticket, 0)
}

func TestSelectorsSayWhatAPodBacks(t *testing.T) {
	pod := waitingPod(t)
	fixture.Equal(t, "its selector", pod.Backs(web()), true)
	for name, change := range map[string]func(*corev1.Service){
		"no selector":       func(s *corev1.Service) { s.Spec.Selector = nil },
		"another value":     kube.Selects("db"),
		"an empty label":    func(s *corev1.Service) { s.Spec.Selector["tier"] = "" },
		"another namespace": func(s *corev1.Service) { s.Namespace = "other" },
		"an external name":  func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeExternalName },
	} {
		service := web()
		change(service)
		fixture.Equal(t, name, pod.Backs(service), false)
	}
}
