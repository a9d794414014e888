package e2e

import (
	"fmt"
	"testing"
	"time"
)

func TestAStandbyTakesOverFromALeaderThatReachesNoWriter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	flags := append(c.electedFlags(), "--lease-ttl=6s")
	leaderPath, standbyPath := w.proxy(writer.Address), w.proxy(writer.Address)
	leader := c.watcher(leaderPath.Address, flags...)
	writer.awaitSynced("east", time.Time{})
	standby := c.watcher(standbyPath.Address, flags...)
	eventually(t, standby.ready)
	before := w.catalog()

	// While neither reaches the writer, the Lease stays where it is.
	standbyPath.Retarget("")
	leaderPath.Retarget("")
	leaderPath.Drop()
	leader.awaitLog("reaching no writer")
	throughout(t, 3*time.Second, func() error {
		if terms := leader.countLog("became the leader") + standby.countLog("became the leader"); terms != 1 {
			return fmt.Errorf("there have been %d terms", terms)
		}
		return nil
	})

	standbyPath.Retarget(writer.Address)
	c.deploy("web", "192.0.2.1", "192.0.2.2")
	w.await("web", passing("192.0.2.1", "192.0.2.2")...)
	w.expectUntouched(before)
	leader.awaitLog("lost the Lease")
	eventually(t, leader.ready)
}
