package fleet

import (
	"errors"
	"fmt"

	"github.com/rollcall/rollcall/writer/internal/record"
)

// The kinds of refusal. One that wraps record.ErrLost refuses a watcher that has been replaced.
var (
	ErrNoRecord   = errors.New("the cluster has no record")
	ErrOtherUID   = errors.New("the ID is another cluster's")
	ErrWrongState = errors.New("the cluster is not in the state that the call needs")
)

// refusal is of a kind, but says only its own message.
type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

// NoRecord is the ErrNoRecord of one cluster.
func NoRecord(clusterID string) error {
	return refuse(ErrNoRecord, "cluster %q has no record in Consul; rollcall status lists those that have", clusterID)
}

// Redirect says that another writer has a cluster's stream.
type Redirect struct{ record.Entry }

func (r Redirect) Error() string {
	return fmt.Sprintf("the stream of cluster %q is on writer %q; ask that one", r.Cluster, r.Writer)
}
