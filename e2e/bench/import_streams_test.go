package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// importers stand in for clusters. Each is an Import stream on a connection of its
// own, and subscribes to the same names.
type importers struct {
	*deployment
	count   int
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// complete counts the first updates of names, and deltas the later ones.
	complete, deltas int
	arrivals         map[news]arrival
}

// news is what a delta says of one instance.
type news struct {
	id    string
	state endpointState
}

type arrival struct {
	streams int
	last    time.Time
}

// startImporters returns when every stream has every name.
func (d *deployment) startImporters(count, names int) *importers {
	ctx, cancel := context.WithCancel(d.b.Context())
	i := &importers{deployment: d, count: count, cancel: cancel, arrivals: map[news]arrival{}}
	d.b.Cleanup(i.running.Wait)
	subscription := &rollcallv1.Subscription{}
	for n := range names {
		subscription.Add = append(subscription.Add, importedName(n))
	}
	for n := range count {
		stream := d.openImport(ctx, fmt.Sprint("importer-", n))
		check(d.b, stream.Send(&rollcallv1.ImportRequest{Message: &rollcallv1.ImportRequest_Subscription{Subscription: subscription}}))
		i.running.Go(func() { i.receive(ctx, stream) })
	}
	until(d.b, "every stream has every name", func() bool {
		complete, _ := i.updates()
		return complete == count*names
	})
	return i
}

// openImport tries until the writer, which may be starting, welcomes the stream.
func (d *deployment) openImport(ctx context.Context, cluster string) (stream rollcallv1.ImportService_ImportClient) {
	client := rollcallv1.NewImportServiceClient(d.dial())
	hello := &rollcallv1.ImportRequest{Message: &rollcallv1.ImportRequest_Hello{Hello: &rollcallv1.ImportHello{ClusterId: cluster}}}
	until(d.b, "the writer accepts an Import stream", func() bool {
		var err error
		stream, err = client.Import(ctx, grpc.WaitForReady(true))
		if err == nil {
			err = stream.Send(hello)
		}
		if err == nil {
			_, err = stream.Recv()
		}
		return err == nil
	})
	return stream
}

func (i *importers) receive(ctx context.Context, stream rollcallv1.ImportService_ImportClient) {
	for {
		response, err := stream.Recv()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			i.b.Errorf("an Import stream ended: %v", err)
			return
		}
		if update := response.GetInstances(); update != nil {
			i.note(update)
		}
	}
}

func (i *importers) note(update *rollcallv1.InstancesUpdate) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if update.GetDoubt() != nil {
		i.b.Errorf("%s is in doubt: %s", update.GetName(), update.GetDoubt().GetMessage())
	}
	if update.GetComplete() {
		i.complete++
		return
	}
	i.deltas++
	arrive := func(n news) { i.arrivals[n] = arrival{i.arrivals[n].streams + 1, time.Now()} }
	for _, in := range update.GetInstances() {
		arrive(news{in.GetKey().GetId(), map[bool]endpointState{true: ready, false: unready}[in.GetReady()]})
	}
	for _, key := range update.GetRemoved() {
		arrive(news{key.GetId(), gone})
	}
}

func (i *importers) updates() (complete, deltas int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.complete, i.deltas
}

// await returns when the last stream heard of a change, which must be the only one of its kind to the instance.
func (i *importers) await(c change) time.Time {
	var got arrival
	until(i.b, "every stream has heard of "+c.Service.ID, func() bool {
		i.mu.Lock()
		defer i.mu.Unlock()
		got = i.arrivals[news{c.Service.ID, c.state}]
		return got.streams == i.count
	})
	return got.last
}

// leave ends the streams, and returns when the writer has forgotten their names.
func (i *importers) leave() {
	i.cancel()
	until(i.b, "the writer follows no name", func() bool { return i.total(i.writer, "rollcall_writer_import_names") == 0 })
}
