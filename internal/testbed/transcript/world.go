package transcript

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

// Every transcript is about one cluster, whose Services share a namespace, a
// sync tag and a port.
const (
	clusterID   = "prod"
	defaultNode = "k8s-sync-" + clusterID
	namespace   = "default"
	syncTag     = "k8s"
	port        = 80
)

// settleTime passes after each command. It is long enough for every writer to
// see a changed record. The odd millisecond keeps timers that different commands
// have started from firing at one instant, which would leave their order to chance.
const settleTime = 101 * time.Millisecond

// world is Consul, with the writers and watchers that a transcript has started.
type world struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	t       testing.TB

	output   *output
	consul   *datacenter
	writers  map[string]*writerProcess
	watchers map[string]*watcher
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, output: &output{}, writers: map[string]*writerProcess{}, watchers: map[string]*watcher{}}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.consul = newDatacenter(model.V2, w.output)
	return w
}

func (w *world) close() {
	w.cancel()
	w.running.Wait()
}

func (w *world) settle() {
	time.Sleep(settleTime)
	synctest.Wait()
}

// wait DURATION
func (w *world) wait(c *command) {
	duration, err := time.ParseDuration(c.word())
	c.must(err)
	w.output.showTimes()
	time.Sleep(duration)
}

// show-reads on|off
func (w *world) showReads(c *command) { w.consul.showReads.Store(c.onOrOff()) }
