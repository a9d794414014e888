package subscribe

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
)

// running is a client of writers in memory, whose side of each stream the test plays.
// It needs a synctest bubble.
type running struct {
	rollcallv1.UnimplementedImportServiceServer
	*Client
	*Answers
	t     *testing.T
	calls chan *call
}

// call is a writer's side of one stream.
type call struct {
	t      *testing.T
	stream rollcallv1.ImportService_ImportServer
	hello  *rollcallv1.ImportHello
	result chan error
}

// run starts a client for which "a/db" wants the name "db".
func run(t *testing.T, writers ...string) *running {
	listener, server := bufconn.Listen(1<<20), grpc.NewServer()
	r := &running{t: t, calls: make(chan *call), Answers: NewAnswers(func(...string) {})}
	r.Client = &Client{Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), DialOptions: []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	}}
	for _, writer := range writers {
		r.Writers = append(r.Writers, "passthrough:///"+writer)
	}
	r.WantNames("names")
	r.Want("a/db", nil, []string{"db"})
	rollcallv1.RegisterImportServiceServer(server, r)
	var done sync.WaitGroup
	done.Go(func() { _ = server.Serve(listener) })
	done.Go(func() { r.Run(t.Context(), &rollcallv1.ImportHello{ClusterId: "east"}, r.Answers) })
	t.Cleanup(func() { server.Stop(); done.Wait() })
	return r
}

func (r *running) Import(stream rollcallv1.ImportService_ImportServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	c := &call{t: r.t, stream: stream, hello: first.GetHello(), result: make(chan error)}
	for calls := r.calls; ; calls = nil {
		select {
		case calls <- c:
		case err := <-c.result:
			return err
		case <-stream.Context().Done():
			return nil
		}
	}
}

// welcome accepts the next stream.
func (r *running) welcome() *call {
	c := <-r.calls
	c.send(&rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Welcome{Welcome: &rollcallv1.ImportWelcome{Datacenter: "dc1"}}})
	return c
}

// known returns the IDs of the instances of "db", or "unknown".
func (r *running) known() string {
	answer := r.Want("a/db", nil, []string{"db"})["db"]
	if answer == nil {
		return "unknown"
	}
	var ids []string
	for _, instance := range answer.Instances {
		ids = append(ids, instance.GetKey().GetId())
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func (c *call) send(response *rollcallv1.ImportResponse) {
	fixture.Must(c.t, c.stream.Send(response))
	synctest.Wait()
}

// update sends an update of "db", of the words "+ID", "-ID", "complete", "more" and "unreadable".
func (c *call) update(text string) {
	update := &rollcallv1.InstancesUpdate{Name: "db"}
	for word := range strings.FieldsSeq(text) {
		key := &rollcallv1.InstanceKey{Node: "vm", Id: word[1:]}
		switch {
		case word == "complete":
			update.Complete = true
		case word == "more":
			update.More = true
		case word == "unreadable":
			update.Doubt = &rollcallv1.Doubt{Reason: rollcallv1.DoubtReason_DOUBT_REASON_UNREADABLE, Message: "no leader"}
		case word[0] == '+':
			update.Instances = append(update.Instances, &rollcallv1.ImportedInstance{Key: key})
		default:
			update.Removed = append(update.Removed, key)
		}
	}
	c.send(&rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Instances{Instances: update}})
}

func (c *call) names(update *rollcallv1.NamesUpdate) {
	c.send(&rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Names{Names: update}})
}

// subscription returns the next one as "-NAME +NAME".
func (c *call) subscription() string {
	request, err := c.stream.Recv()
	fixture.Must(c.t, err)
	var words []string
	for _, name := range request.GetSubscription().GetRemove() {
		words = append(words, "-"+name)
	}
	for _, name := range request.GetSubscription().GetAdd() {
		words = append(words, "+"+name)
	}
	return strings.Join(words, " ")
}

func (c *call) end(err error) {
	c.result <- err
	synctest.Wait()
}
