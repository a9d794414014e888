package console

import (
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

type purgeStream = grpc.ServerStreamingServer[rollcallv1.PurgeResponse]

func sendRemoval(stream purgeStream) error {
	return stream.Send(&rollcallv1.PurgeResponse{Progress: &rollcallv1.Progress{Changes: []*rollcallv1.Change{removal("shop/web")}}})
}

func TestPurgeWaitsForTheWatcherToGoAndSaysSoOnce(t *testing.T) {
	var calls atomic.Int32
	w := newFakeWriter()
	w.purge = func(stream purgeStream) error {
		call := calls.Add(1)
		if call <= 2 {
			return status.Error(codes.FailedPrecondition, "the watcher is connected")
		}
		return sendRemoval(stream)
	}
	c, stdout, stderr := w.serve(t)
	if err := c.Purge(t.Context(), &rollcallv1.PurgeRequest{ClusterId: "eu"}, time.Minute); err != nil {
		t.Fatal(err)
	}
	stderr.expect(t, "the watcher is connected")
	stdout.expect(t, "Purged eu: 1 instance removed.")
}

func TestPurgeStopsAtALastingErrorOrItsDeadline(t *testing.T) {
	for code, wait := range map[codes.Code]time.Duration{codes.PermissionDenied: time.Minute, codes.Unavailable: 0} {
		w := newFakeWriter()
		w.purge = func(stream purgeStream) error {
			_ = sendRemoval(stream)
			return status.Error(code, "stop")
		}
		c, _, stderr := w.serve(t)
		if err := c.Purge(t.Context(), &rollcallv1.PurgeRequest{ClusterId: "eu"}, wait); status.Code(err) != code {
			t.Errorf("got %v, want the code %v", err, code)
		}
		stderr.expect(t, "Stopped after 1 change.")
	}
}

func TestADryRunListsTheChanges(t *testing.T) {
	w := newFakeWriter()
	w.purge = sendRemoval
	c, stdout, _ := w.serve(t)
	if err := c.Purge(t.Context(), &rollcallv1.PurgeRequest{ClusterId: "eu", DryRun: true}, 0); err != nil {
		t.Fatal(err)
	}
	stdout.expect(t, "remove shop/web web", "nothing was written", "`purge eu` would be: 1 instance removed.")
}
