// Package gatekeeper passes pods' readiness gates. It follows the pods that list the
// gate, asks package gate what to export and when a gate passes, and patches the pods.
package gatekeeper

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/kubeapi"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/gate"
	"github.com/rollcall/rollcall/watcher/internal/listwatch"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/internal/notice"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

const (
	// workers keeps a namespace that is slow to patch from delaying the others.
	workers = 4
	// patchesAtOnce bounds each worker's requests.
	patchesAtOnce = 8
	// lookAgain is how often waiting pods are checked for timeouts and retries, which no event announces.
	lookAgain = time.Second
)

// Stream is the part of a stream.Client that gates need.
type Stream interface {
	Changed(services ...string)
	Committing() bool
	Receipts(service string) *rollcallv1.Receipts
}

// Config sets up a Keeper. Options must be clean.
type Config struct {
	Kubernetes kubeapi.Client
	Mirror     *mirror.Mirror
	Reporter   *notice.Reporter
	Stream     Stream

	Options translate.Options
	// Timeout is 0 for never.
	Timeout time.Duration
	// MayWrite is asked before each patch, and after the reads that it was decided from.
	MayWrite func(context.Context) bool

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Keeper is safe for concurrent use. Without Options.ReadinessGates it makes no request.
type Keeper struct {
	Config
	pods    table
	metrics metrics
	// queue has the namespaces whose pods need a verdict. It is nil while the watcher does not lead.
	queue atomic.Pointer[workqueue.Typed[string]]
	// whole follows the pods of all namespaces. If that is forbidden, parts follow the listed ones.
	whole *podSource
	parts []*podSource
	turns listwatch.Turns
}

// New returns a keeper that knows no pod until Follow or Load.
func New(config Config) *Keeper {
	k := &Keeper{Config: config, whole: newPodSource(metav1.NamespaceAll), turns: listwatch.NewTurns()}
	for _, namespace := range translate.ListedNamespaces(config.Options) {
		k.parts = append(k.parts, newPodSource(namespace))
	}
	k.pods.onChange = k.podChanged
	k.registerMetrics()
	return k
}

// Translate is like the mirror's Translate, and includes the gated pods that count as ready. last may be nil.
func (k *Keeper) Translate(key string, last *translate.Memo) (*corev1.Service, translate.Result) {
	service, export := k.export(key, k.pods.in(rules.NamespaceOf(key)), last)
	return service, export.Result
}

func (k *Keeper) export(key string, pods []gate.Pod, last *translate.Memo) (service *corev1.Service, export gate.Export) {
	k.Mirror.WithInput(key, func(in translate.Input) {
		in.Last = last
		service, export = in.Service, gate.Translate(k.Options, in, pods, time.Now())
	})
	for _, name := range export.Shown {
		k.pods.noteShown(service, name)
	}
	return service, export
}

// Changed queues the pods of Services, given as "namespace/name", for a new verdict. It never
// blocks or calls the mirror.
func (k *Keeper) Changed(services ...string) {
	for _, key := range services {
		k.enqueue(rules.NamespaceOf(key))
	}
}

func (k *Keeper) enqueue(namespace string) {
	if queue := k.queue.Load(); queue != nil {
		queue.Add(namespace)
	}
}

// podChanged marks as changed the Services that a pod backs. states are the pod before and after the change.
func (k *Keeper) podChanged(namespace string, states ...gate.Pod) {
	services, _ := k.Mirror.InNamespace(namespace)
	for name, service := range services {
		if slices.ContainsFunc(states, func(pod gate.Pod) bool { return pod.Backs(service) }) {
			k.Stream.Changed(namespace + "/" + name)
		}
	}
	k.enqueue(namespace)
}

// Run passes gates for one leadership term, until ctx ends. Calls must not overlap.
func (k *Keeper) Run(ctx context.Context) {
	if !k.Options.ReadinessGates {
		return
	}
	queue := workqueue.NewTyped[string]()
	k.queue.Store(queue)
	defer k.queue.Store(nil)
	var running sync.WaitGroup
	defer running.Wait()
	defer queue.ShutDown()
	patcher := &patcher{Keeper: k, attempts: map[uint64]attempt{}}
	for range workers {
		running.Go(func() { k.work(ctx, queue, patcher) })
	}
	for ctx.Err() == nil {
		waiting := k.pods.waiting()
		patcher.keepOnly(waiting)
		for _, pod := range waiting {
			queue.Add(pod.Namespace)
		}
		backoff.Sleep(ctx, lookAgain)
	}
}

func (k *Keeper) work(ctx context.Context, queue *workqueue.Typed[string], patcher *patcher) {
	for {
		namespace, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		var patching errgroup.Group
		patching.SetLimit(patchesAtOnce)
		for _, d := range k.decideWaiting(namespace) {
			patching.Go(func() error { patcher.carryOut(ctx, d); return nil })
		}
		_ = patching.Wait()
		queue.Done(namespace)
	}
}
