package console

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/remote"
	"github.com/rollcall/rollcall/internal/trust"
)

func refusalAt(clusterID, uid string, second int64) *rollcallv1.HelloRefusal {
	return &rollcallv1.HelloRefusal{
		ClusterId: clusterID, Uid: uid, Time: &timestamppb.Timestamp{Seconds: second},
		Reason: rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_POLICY, Message: "no rule",
	}
}

func TestStatusGathersRefusalsFromEveryWriterItKnows(t *testing.T) {
	first, listed, owner, gone := newFakeWriter(), newFakeWriter(), newFakeWriter(), newFakeWriter()
	first.clusters = []*rollcallv1.Cluster{{Id: "eu", Uid: "u", Connected: true, Writer: owner.address}}
	owner.clusters = []*rollcallv1.Cluster{{Id: "eu", Uid: "u", Connected: true, Stream: &rollcallv1.StreamStatus{ConnectedAt: &timestamppb.Timestamp{Seconds: 5}}}}
	first.refusals = []*rollcallv1.HelloRefusal{refusalAt("eu", "u", 4), refusalAt("us", "u", 1)}
	listed.refusals = []*rollcallv1.HelloRefusal{refusalAt("us", "u", 2)}
	owner.refusals = []*rollcallv1.HelloRefusal{refusalAt("asia", "u", 3)}
	listed.serve(t)
	owner.serve(t)
	gone.listener.Close()
	c, stdout, stderr := first.serve(t)
	client := must(trust.NewClient(slog.New(slog.DiscardHandler), trust.ClientOptions{}))
	c.Writers = must(remote.NewDialer([]string{first.address, listed.address, gone.address}, client, time.Minute))

	if must(c.Status(t.Context(), "")) {
		t.Error("a fleet with refusals is healthy")
	}
	stdout.expect(t, "Refused: asia (policy): no rule", "us (policy)", "00:00:02Z")
	stderr.expect(t, "Refused clusters may be missing: "+gone.address)
	if strings.Contains(stdout.String(), "eu (policy)") {
		t.Errorf("a cluster that has since connected is listed: %s", stdout)
	}
}
