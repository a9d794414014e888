package sim

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// orders are an operator's commands. They run beside the later steps, and a
// writer may refuse them.
var orders = actions{
	"resync": order(func(ctx context.Context, admin rollcallv1.AdminServiceClient, c *cluster) error {
		_, err := admin.Resync(ctx, &rollcallv1.ResyncRequest{ClusterId: c.id})
		return err
	}),
	"reap": order(func(ctx context.Context, admin rollcallv1.AdminServiceClient, c *cluster) error {
		c.world.oracle.Reaps(c.id)
		return drain(admin.Reap(ctx, &rollcallv1.ReapRequest{ClusterId: c.id}))
	}),
	"purge": order(purge),
	"purge as the watchers restart": onCluster(func(c *cluster, d *dice) {
		c.restart(terminate, forever)
		time.Sleep(promptly)
		c.order(d, purge)
		time.Sleep(d.upTo(20 * latency))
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

func order(run command) action { return onCluster(func(c *cluster, d *dice) { c.order(d, run) }) }

// order sends a command to a writer. The operator may lose patience in the middle.
func (c *cluster) order(d *dice, run command) {
	w, cli := c.world, &process{name: "operator", life: context.Background()}
	dial := func(ctx context.Context, address string) (net.Conn, error) { return w.network.dial(ctx, cli, address) }
	conn, err := grpc.NewClient("passthrough:///"+pick(d, w.writers...).name,
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(err)
	ctx, cancel := context.WithTimeout(context.Background(), pick(d, d.upTo(10*latency), d.span(), d.span()))
	w.running.Go(func() {
		defer conn.Close()
		defer cancel()
		w.note("the order for %s ends: %v", c.id, run(ctx, rollcallv1.NewAdminServiceClient(conn), c))
	})
}
