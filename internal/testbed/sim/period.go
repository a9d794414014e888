package sim

import (
	"context"
	"sync"
	"time"
)

// period is the time for which a fault lasts. It is over when it is closed.
type period <-chan struct{}

// periodOf returns a period that ends after d, or when the world is healed.
func (w *world) periodOf(d time.Duration) period {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, end := context.WithCancel(w.unhealed)
	time.AfterFunc(d, end)
	return ctx.Done()
}

func (w *world) untilHealed() period {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unhealed.Done()
}

func (s period) ongoing() bool {
	select {
	case <-s:
		return false
	default:
		return s != nil
	}
}

// timedFault is a fault that comes and goes, with a value that says more about it.
type timedFault[T any] struct {
	mu     sync.Mutex
	period period
	value  T
}

func (c *timedFault[T]) set(s period, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.period, c.value = s, value
}

// get returns a nil period unless the fault is on.
func (c *timedFault[T]) get() (value T, s period) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.period.ongoing() {
		return value, nil
	}
	return c.value, c.period
}

// gate is a fault that makes its subject wait.
type gate struct{ timedFault[struct{}] }

func (g *gate) shut(s period) { g.set(s, struct{}{}) }

// pass waits until the gate is open, and reports false if abort is closed first.
func (g *gate) pass(abort <-chan struct{}) bool {
	for _, s := g.get(); s != nil; _, s = g.get() {
		select {
		case <-s:
		case <-abort:
			return false
		}
	}
	return true
}
