package cluster

import (
	"cmp"
	"fmt"
	"time"
)

const (
	minStuckAfter = 30 * time.Second
	// checkTime is what a watcher may take to check a large cluster before a snapshot that was asked for.
	checkTime = time.Minute
)

// StuckAfter returns how long a cluster with a lease of this TTL may get nowhere before it needs attention.
func StuckAfter(ttl time.Duration) time.Duration { return max(ttl, minStuckAfter) }

// Progressed reports whether the loop has acked or committed anything. It must not be called during Run.
func (l *Loop) Progressed() bool {
	return l.Report.Status().Acked > 0 || !l.store.LastCommit().IsZero()
}

// CheckStuck notes in the report whether the catalog may have been wrong for too long.
// It must be called often, and not by the loop's goroutine, which may be the one that hangs.
func (l *Loop) CheckStuck(connected time.Time, ttl time.Duration) {
	bound, status := StuckAfter(ttl), l.Report.Status()
	tooLong := func(since time.Time) bool { return !since.IsZero() && time.Since(since) > bound }
	received, undrained := l.Inbox.Received()
	heard, _ := l.Inbox.Last()
	switch {
	case tooLong(status.TroubleSince):
		l.Report.setStuck("failing", fmt.Sprintf("for over %v the writer has failed to sync: %s; check Consul's health and the writer's token", bound, status.Trouble))
	case tooLong(cmp.Or(status.Waiting, undrained)) && tooLong(cmp.Or(l.store.LastProgress(), connected)):
		l.Report.setStuck("waiting", fmt.Sprintf("changes wait, and for over %v Consul has committed and answered nothing; check its health and its rate limits", bound))
	case received == 0 && tooLong(cmp.Or(heard, connected)):
		l.Report.setStuck("undescribed", fmt.Sprintf("the watcher has been connected for over %v without completing a snapshot; read its log, or restart it", bound))
	case status.Asked.After(l.Inbox.Taken()) && tooLong(status.Asked.Add(checkTime)):
		l.Report.setStuck("unanswered", fmt.Sprintf("the watcher has not sent the snapshot that was asked for over %v ago; read its log, or restart it", bound+checkTime))
	default:
		l.Report.setStuck("", "")
	}
}
