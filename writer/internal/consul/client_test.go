package consul

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

func TestCommitSaysWhetherAnythingMayHaveBeenWritten(t *testing.T) {
	for _, test := range []struct {
		status int
		body   string
		kind   error // nil if the outcome is unknown
		says   string
	}{
		{400, "Failed to parse body", ErrUnacceptable, "Failed to parse body"},
		{403, "Permission denied", ErrDenied, `key_prefix "rollcall/" { policy = "write" }`},
		{403, "ACL not found", ErrDenied, "token does not exist"},
		{409, `{"Errors": [{"OpIndex": 0, "What": "failed index check"}]}`, ErrConflict, "failed index check"},
		{409, `{"Errors": [{"OpIndex": 1, "What": "there is no such operation"}]}`, nil, "409"},
		{409, "from a proxy", nil, "from a proxy"},
		{500, "leadership lost while committing log", nil, "leadership lost"},
	} {
		fixture.Run(t, fmt.Sprint(test.status, " ", test.says), func(t *testing.T, dc *fixture.Consul) {
			dc.Break("/", fixture.Answer(test.status, test.body))
			_, err := New(dc.Connection, func(error) {}).Commit(t.Context(), NewTxn(GuardKey("rollcall/clusters/east", 1)))
			fixture.Says(t, err, test.says)
			for _, kind := range []error{ErrUnacceptable, ErrDenied, ErrConflict} {
				fixture.Equal(t, kind.Error(), errors.Is(err, kind), errors.Is(test.kind, kind))
			}
		})
	}
}

func TestADenialNamesTheRightThatIsMissing(t *testing.T) {
	for _, test := range []struct {
		op    Op
		right string
	}{
		{CreateNode(Node{Name: "n"}), `node "n"`},
		{PutService("n", Service{ID: "web-1", Name: "web"}), `service "web"`},
		{SetCheck(Check{Node: "n", ID: "c", ServiceID: "web-1", ServiceName: "web"}), `service "web"`},
		{GuardNodeRight("n", "c"), `node "n"`},
	} {
		fixture.Run(t, test.right, func(t *testing.T, dc *fixture.Consul) {
			dc.Deny(func(op model.Op) bool { return op.KV == nil })
			_, err := New(dc.Connection, func(error) {}).Commit(t.Context(), NewTxn(GuardKey("key", 0), test.op))
			fixture.Is(t, err, ErrDenied)
			fixture.Says(t, err, test.right)
		})
	}
}

func TestLimitsShrinkToWhatTheServerAccepts(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client, txn := New(dc.Connection, func(error) {}), NewTxn()
		for added := true; added; {
			added = txn.AddWithin(client.Limits(), SetKey("key", nil, ""))
		}
		_, err := client.Commit(t.Context(), txn)
		fixture.Is(t, err, ErrUnacceptable)
		fixture.Equal(t, "limits", client.Limits(), Limits{oldMaxOps, defaultMaxBytes, leastScans})

		dc.Break("/", fixture.Answer(http.StatusRequestEntityTooLarge, "Request body too large"))
		for _, size := range []int{1, 100_000} {
			_, err = client.Commit(t.Context(), NewTxn(SetKey("key", make([]byte, size), "")))
			fixture.Is(t, err, ErrUnacceptable)
			fixture.Equal(t, "bytes, which neither pass the floor nor grow", client.Limits().Bytes, minMaxBytes)
		}
	})
}

func TestOperationsThatDoNotFitLeaveNoTrace(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		txn, limits := NewTxn(SetKey("first", nil, "")), Limits{Ops: 10, Bytes: 200}
		fixture.Equal(t, "added", txn.AddWithin(limits, SetKey("small", nil, ""), SetKey(strings.Repeat("x", 200), nil, "")), false)
		fixture.Equal(t, "added", txn.AddWithin(limits, SetKey("last", nil, "")), true)
		results, err := New(dc.Connection, func(error) {}).Commit(t.Context(), txn)
		fixture.Must(t, err)
		fixture.Equal(t, "operations and results", []int{txn.Len(), len(results)}, []int{2, 2})
	})
}

func TestReadNode(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client := New(dc.Connection, func(error) {})
		read := func(name string) *Contents {
			contents, err := client.ReadNode(t.Context(), name, "")
			fixture.Must(t, err)
			return contents
		}
		_, err := client.Commit(t.Context(), NewTxn(CreateNode(Node{ID: "cafe0000-0000-0000-0000-000000000000", Name: "east"})))
		fixture.Must(t, err)
		fixture.Equal(t, "a name that is the start of another node's ID", read("cafe").Node, nil)
		empty := read("EAST")
		fixture.Equal(t, "name", empty.Node.Name, "east")
		fixture.Equal(t, "the version of unchanged contents", read("east").Version, empty.Version)
		dc.Register("east", model.Service{ID: "web-1", Name: "web", Ports: []model.Port{{Port: 80}, {Port: 443, Default: true}}})
		fixture.Equal(t, "the new instance's port", read("east").Services[0].DefaultPort(), 443)

		dc.Break("/v1/health", fixture.Answer(http.StatusOK, "[{"))
		_, err = client.ReadNode(t.Context(), "east", "")
		fixture.Says(t, err, `reading node "east"`)
	})
}

func TestTheStampFollowsTheCatalogAndNothingElse(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		client := New(dc.Connection, func(error) {})
		moves := func(op Op) bool {
			before, errBefore := client.Probe(t.Context())
			_, err := client.Commit(t.Context(), NewTxn(op))
			after, errAfter := client.Probe(t.Context())
			fixture.Must(t, errors.Join(errBefore, err, errAfter))
			return after != before
		}
		fixture.Equal(t, "by a key", moves(SetKey("key", nil, "")), false)
		fixture.Equal(t, "by a node", moves(CreateNode(Node{Name: "n"})), true)
		fixture.Equal(t, "by an instance", moves(PutService("n", Service{ID: "web-1", Name: "web"})), true)
		fixture.Equal(t, "by a check", moves(SetCheck(Check{Node: "n", ID: "c", ServiceID: "web-1"})), true)
	})
}

func TestStuckReadsAreBoundedAndDelayNoWrite(t *testing.T) {
	fixture.Test(t, func(t *testing.T, dc *fixture.Consul) {
		var sent atomic.Int32
		dc.Break("/v1/catalog", func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
			sent.Add(1)
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		client, start := New(dc.Connection, func(error) {}), time.Now()
		var readers sync.WaitGroup
		for range 9 {
			readers.Go(func() {
				_, _, err := client.ServiceTags(t.Context(), "")
				fixture.Is(t, err, context.DeadlineExceeded)
			})
		}
		synctest.Wait()
		fixture.Equal(t, "reads in flight", sent.Load(), 8)
		_, err := client.Commit(t.Context(), NewTxn(SetKey("key", nil, "")))
		fixture.Is(t, err, nil)
		fixture.Equal(t, "the write's delay", time.Since(start), 0)
		readers.Wait()
		fixture.Equal(t, "the end of the read that had to queue", time.Since(start), 2*nodeReadTimeout)
	})
}
