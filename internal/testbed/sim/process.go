package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

var errKilled = errors.New("the process is dead")

// process is one run of a watcher or a writer. Goroutines can be neither killed
// nor stopped, so a dead process is cut off from everything, and a paused one
// gets nothing in or out until it wakes, whatever its timers do meanwhile.
type process struct {
	name   string
	paused gate
	stop   context.CancelFunc
	alive  context.Context
	exit   context.CancelFunc
}

// awaitRunning waits out a pause.
func (p *process) awaitRunning() error {
	p.paused.pass(p.alive.Done())
	if p.alive.Err() != nil {
		return errKilled
	}
	return nil
}

func (p *process) kill() {
	p.exit()
	p.stop()
}

// replica is a place in a deployment, which one process after another fills.
type replica struct {
	world *world
	name  string
	// prepare returns the main function of a new process.
	prepare func(*process) func(context.Context) error

	process *process // nil while it is down
	starts  int
	down    period
}

// startIfDue starts a process, unless one runs or the replica is being kept down.
func (r *replica) startIfDue() {
	if r.process != nil || r.down.ongoing() {
		return
	}
	r.starts++
	ctx, stop := context.WithCancel(context.Background())
	p := &process{name: fmt.Sprintf("%s.%d", r.name, r.starts), stop: stop}
	p.alive, p.exit = context.WithCancel(context.Background())
	r.process = p
	r.world.note("%s starts", p.name)
	run := r.prepare(p)
	r.world.running.Go(func() {
		defer p.exit()
		newSlot(r.world.randomFor("start", p.name)).await() // or the tickers of all processes would fire together
		if err := run(ctx); err != nil || ctx.Err() == nil {
			r.world.violated(oracle.Converges, fmt.Sprintf("%s exited: %v", p.name, err))
		}
	})
}

// end ends the process, if there is one, and keeps the next from starting for a while.
func (r *replica) end(how func(*process), down time.Duration) {
	if r.process == nil {
		return
	}
	r.world.note("%s ends, for %v", r.process.name, down)
	how(r.process)
	r.process, r.down = nil, nil
	if down > 0 {
		r.down = r.world.periodOf(down)
	}
}

func terminate(p *process) { p.stop() }
