package sim

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// changes are what the users of a cluster do.
var changes = actions{
	"flip a pod's readiness": onService((*service).flip),
	"replace a pod":          onService((*service).replacePod),
	"roll all pods":          onService(func(s *service, d *dice) { s.roll(d, d.below(2), d.below(4)) }),
	// 70 instances and their checks fit no transaction.
	"scale":  onService(func(s *service, d *dice) { s.roll(d, 0, pick(d, 0, 1, 2, 5, 8, 70)) }),
	"retag":  onObject(func(s *service, d *dice) { s.tag, s.version = pick(d, "blue", "green"), pick(d, "1", "2") }),
	"rename": onObject(func(s *service, d *dice) { s.alias = pick(d, "", "web", "Web", refusedName) }),
	"change type or ports": onObject(func(s *service, d *dice) {
		s.kind, s.perPort = pick(d, kinds...), len(s.slices[0]) < 10 && d.oneIn(3)
	}),
	"delete or create":    onObject(func(s *service, _ *dice) { s.exists = !s.exists }),
	"turn sync off or on": onObject(func(s *service, _ *dice) { s.unsynced = !s.unsynced }),
}

var kinds = []corev1.ServiceType{
	corev1.ServiceTypeClusterIP, corev1.ServiceTypeClusterIP, corev1.ServiceTypeClusterIP,
	corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer,
}

// onService keeps to the first few Services, so that changes meet each other
// and the rest stay steady.
func onService(change func(*service, *dice)) action {
	return onCluster(func(c *cluster, d *dice) { change(c.services[d.below(min(3, len(c.services)))], d) })
}

func onObject(change func(*service, *dice)) action {
	return onService(func(s *service, d *dice) {
		change(s, d)
		s.publish()
	})
}

func (s *service) create(d *dice) {
	s.roll(d, 0, 1+d.below(2))
	s.roll(d, 1, d.below(2))
	s.exists, s.kind, s.tag, s.version = true, pick(d, kinds...), "blue", "1"
	s.publish()
}

// roll replaces the pods of a slice. The slices have disjoint addresses, which
// are few enough that new pods often get those of old ones.
func (s *service) roll(d *dice, slice, count int) {
	s.slices[slice] = map[int]pod{}
	first := 1 + 100*slice + d.below(4)
	for n := range count {
		s.slices[slice][first+n] = newPod(d)
	}
	s.publishSlice(slice)
}

func newPod(d *dice) pod { return pod{fmt.Sprintf("pod%d", d.below(1000)), !d.oneIn(4)} }

func (s *service) flip(d *dice) {
	s.onPod(d, func(pods map[int]pod, n int) { pods[n] = pod{pods[n].name, !pods[n].ready} })
}

func (s *service) replacePod(d *dice) {
	s.onPod(d, func(pods map[int]pod, n int) {
		delete(pods, n)
		pods[1+d.below(8)] = newPod(d)
	})
}

func (s *service) onPod(d *dice, change func(pods map[int]pod, n int)) {
	if pods := s.slices[0]; len(pods) > 0 {
		change(pods, pick(d, slices.Sorted(maps.Keys(pods))...))
		s.publishSlice(0)
	}
}
