package consul

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"
)

var (
	// ErrDenied means that the token lacks a right. Nothing was written.
	ErrDenied = errors.New("permission denied by Consul")
	// ErrConflict means that an operation met other data than it expected.
	ErrConflict = errors.New("conflict in Consul")
	// ErrUnacceptable means that Consul refused a transaction as a whole, for its
	// size or content, without naming an operation. Nothing was written.
	ErrUnacceptable = errors.New("transaction refused by Consul")
)

// Rollback is a transaction of which nothing was written because some of its
// operations failed. Early failures may hide later ones.
type Rollback []Failure

// Failure is one failed operation.
type Failure struct {
	Op  int
	Err error
}

func (r Rollback) Error() string { return r[0].Err.Error() }

// Unwrap returns the first failure.
func (r Rollback) Unwrap() error { return r[0].Err }

// classify turns the text of a failed operation into an error. Consul gives no codes.
func classify(what string, op Op) error {
	lower := strings.ToLower(what)
	if strings.Contains(lower, "permission denied") {
		return denied(op.right())
	}
	for _, sign := range []string{"index is stale", "index check", "check index", "exists", "missing service", "missing node"} {
		if strings.Contains(lower, sign) {
			return fmt.Errorf("%w: %s", ErrConflict, what)
		}
	}
	return errors.New(what)
}

func denied(right string) error {
	return fmt.Errorf("%w: the writer's token needs %s", ErrDenied, right)
}

// needing names the right that a request lacked, if that is why it failed.
func needing(right string, err error) error {
	switch {
	case err == nil:
		return nil
	// Some of the API client's methods give the status only as text.
	case statusOf(err) != http.StatusForbidden && !strings.Contains(err.Error(), "response code: 403"):
		return err
	case strings.Contains(err.Error(), "ACL not found"):
		return fmt.Errorf("%w: the writer's token does not exist; it may have been revoked", ErrDenied)
	}
	return denied(right)
}

func writeRight(resource, name string) string {
	return fmt.Sprintf(`%s %q { policy = "write" }`, resource, name)
}

func keyRight(key string) string {
	root, _, _ := strings.Cut(key, "/")
	return writeRight("key_prefix", root+"/")
}

func statusOf(err error) int {
	status, _ := errors.AsType[api.StatusError](err)
	return status.Code
}
