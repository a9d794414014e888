package sim

import (
	"context"
	"sync"
	"time"
)

// spell is the time for which a fault lasts. It is over when it is closed.
type spell <-chan struct{}

// spell returns one that ends after d, or when the world is healed.
func (w *world) spell(d time.Duration) spell {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, end := context.WithCancel(w.trouble)
	time.AfterFunc(d, end)
	return ctx.Done()
}

func (w *world) untilHealed() spell {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.trouble.Done()
}

func (s spell) lasts() bool {
	select {
	case <-s:
		return false
	default:
		return s != nil
	}
}

// condition is a fault that comes and goes, with a value that says more about it.
type condition[T any] struct {
	mu    sync.Mutex
	spell spell
	value T
}

func (c *condition[T]) set(s spell, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spell, c.value = s, value
}

// get returns a nil spell unless the condition holds.
func (c *condition[T]) get() (value T, s spell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.spell.lasts() {
		return value, nil
	}
	return c.value, c.spell
}

// gate is a condition that makes its subject wait.
type gate struct{ condition[struct{}] }

func (g *gate) shut(s spell) { g.set(s, struct{}{}) }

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
