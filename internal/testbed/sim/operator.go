package sim

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// operatorCommands are an operator's commands. They run beside the later steps, and a
// writer may refuse them.
var operatorCommands = actions{
	"resync": commandAction(func(ctx context.Context, admin rollcallv1.AdminServiceClient, c *cluster) error {
		_, err := admin.Resync(ctx, &rollcallv1.ResyncRequest{ClusterId: c.id})
		return err
	}),
	"reap": commandAction(func(ctx context.Context, admin rollcallv1.AdminServiceClient, c *cluster) error {
		c.world.oracle.Reaps(c.id)
		return drain(admin.Reap(ctx, &rollcallv1.ReapRequest{ClusterId: c.id}))
	}),
	"purge": commandAction(purge),
	"purge as the watchers restart": onCluster(func(c *cluster, rng *random) {
		c.restart(terminate, forever)
		time.Sleep(promptly)
		c.sendCommand(rng, purge)
		time.Sleep(rng.upTo(20 * latency))
		for _, p := range c.watchers {
			p.down = nil
		}
	}),
}

type command func(context.Context, rollcallv1.AdminServiceClient, *cluster) error

func purge(ctx context.Context, admin rollcallv1.AdminServiceClient, c *cluster) error {
	c.world.oracle.Purges(c.id)
	return drain(admin.Purge(ctx, &rollcallv1.PurgeRequest{ClusterId: c.id}))
}

func drain[T any](stream grpc.ServerStreamingClient[T], err error) error {
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

func commandAction(run command) action {
	return onCluster(func(c *cluster, rng *random) { c.sendCommand(rng, run) })
}

func (w *world) dialAsOperator(writer string) *grpc.ClientConn {
	cli := &process{name: "operator", alive: context.Background()}
	dial := func(ctx context.Context, address string) (net.Conn, error) { return w.network.dial(ctx, cli, address) }
	conn, err := grpc.NewClient("passthrough:///"+writer, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(err)
	return conn
}

// sendCommand sends a command to a writer, and may cancel it midway.
func (c *cluster) sendCommand(rng *random, run command) {
	w := c.world
	conn := w.dialAsOperator(pick(rng, w.writers...).name)
	ctx, cancel := context.WithTimeout(context.Background(), pick(rng, rng.upTo(10*latency), rng.faultDuration(), rng.faultDuration()))
	w.running.Go(func() {
		defer conn.Close()
		defer cancel()
		w.note("the command for %s ends: %v", c.id, run(ctx, rollcallv1.NewAdminServiceClient(conn), c))
	})
}
