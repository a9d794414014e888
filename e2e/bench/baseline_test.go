package bench

import (
	"context"
	"slices"
	"time"
)

type op = map[string]any

func setCheck(in instance) op { return op{"Check": op{"Verb": "set", "Check": in.Check}} }

func additions(instances []instance) (ops []op) {
	for _, in := range instances {
		ops = append(ops, op{"Service": op{"Verb": "set", "Node": in.Node, "Service": in.Service}}, setCheck(in))
	}
	return ops
}

func removals(instances []instance) (ops []op) {
	for _, in := range instances {
		ops = append(ops, op{"Service": op{"Verb": "delete", "Node": in.Node, "Service": op{"ID": in.Service.ID, "Service": in.Service.Service}}})
	}
	return ops
}

// maxOps finds out how many operations the server takes in a transaction.
func (d *datacenter) maxOps() int {
	reads := slices.Repeat([]op{{"KV": op{"Verb": "check-not-exists", "Key": "absent"}}}, 128)
	if _, err := d.Client.Raw().Write("/v1/txn", reads, nil, nil); err != nil {
		return 64
	}
	return 128
}

// bare times operations in prebuilt, full transactions without a fence: Consul's own limit.
func (d *datacenter) bare(width int, ops []op) time.Duration {
	var bodies [][]byte
	for txn := range slices.Chunk(ops, d.maxOps()) {
		bodies = append(bodies, encode(txn))
	}
	return timed(func() { d.put("/v1/txn", width, bodies...) })
}

// createNodes spares the baselines a cost that rollcall has.
func (d *datacenter) createNodes(names []string) {
	for _, name := range names {
		d.put("/v1/catalog/register", 1, encode(op{"Node": name, "Address": "127.0.0.1"}))
	}
}

// readNodes times reading the nodes' instances and checks with Consul's own client.
func (d *datacenter) readNodes(width int, nodes []string) time.Duration {
	return timed(func() {
		check(d.b, inParallel(d.b, width, 2*len(nodes), func(_ context.Context, n int) (err error) {
			if n%2 == 0 {
				_, _, err = d.Client.Catalog().NodeServiceList(nodes[n/2], nil)
			} else {
				_, _, err = d.Client.Health().Node(nodes[n/2], nil)
			}
			return err
		}))
	})
}
