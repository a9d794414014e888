package transcript

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall/rollcall/writer"
	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/server"
)

// defaultWriter is called unless a command has the option writer=NAME.
const defaultWriter = "w1"

// writerProcess is a running writer, with its way to Consul and a client's way to it.
type writerProcess struct {
	route  *route
	client *grpc.ClientConn
	stop   context.CancelFunc
}

// start WRITER [max-instances=N] [reap-hold=DURATION] [audit-interval=DURATION]
func (w *world) startWriter(c *command) {
	name := c.word()
	if w.writers[name] != nil {
		c.fail("writer %s is running", name)
	}
	route := &route{writer: name, consul: w.consul}
	consul, err := connect.Through(route)
	c.must(err)
	listener, dial := server.InMemory()
	client, err := grpc.NewClient("passthrough:///"+name, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	c.must(err)
	config := server.Config{
		Writer: writer.New(writer.Config{
			Consul: consul, Address: name, ReapHold: c.duration("reap-hold"), AuditInterval: c.duration("audit-interval"),
			MaxInstances: int(c.number("max-instances")),
		}),
		Address:   name,
		Listeners: []*server.Listener{listener},
	}
	ctx, stop := context.WithCancel(w.ctx)
	w.writers[name] = &writerProcess{route, client, stop}
	w.running.Go(func() {
		defer client.Close()
		if err := server.Run(ctx, config); err != nil {
			w.t.Errorf("writer %s failed: %v", name, err)
		}
		<-w.ctx.Done() // Closing the client sooner could cut off the last status of a stream.
	})
}

// stop WRITER
func (w *world) stopWriter(c *command) { w.removeWriter(c).stop() }

// kill WRITER
func (w *world) killWriter(c *command) {
	process := w.removeWriter(c)
	process.route.down.Store(true) // so that it cannot tidy up
	process.stop()
}

func (w *world) removeWriter(c *command) *writerProcess {
	name := c.word()
	process := w.writerNamed(c, name)
	delete(w.writers, name)
	return process
}

func (w *world) writerNamed(c *command, name string) *writerProcess {
	if w.writers[name] == nil {
		c.fail("writer %s is not running", name)
	}
	return w.writers[name]
}

// client returns the connection to the writer that a command calls.
func (w *world) client(c *command) *grpc.ClientConn {
	return w.writerNamed(c, c.option("writer", defaultWriter)).client
}
