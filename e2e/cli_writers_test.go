package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/trust"
)

func TestCommandsFindAClustersWriterBehindOneAddress(t *testing.T) {
	t.Parallel()
	w, ca := newWorld(t), certstest.New(t)
	// The certificate has the balancer's name, and not the writers' own addresses.
	served := tlsFlags(ca.Writer("localhost"))
	near, far := w.writer(served...), w.writer(served...)
	eventually(t, near.answers("/readyz", 200))
	balancer := strings.Replace(w.proxy(near.Address).Address, "127.0.0.1", "localhost", 1)
	admin := tlsFlags(ca.Caller(trust.Admin, "ops"))
	rollcall := w.cli(balancer, admin...)
	c := w.cluster("a")
	c.deploy("web", "192.0.2.1")
	c.watcher(far.Address, append(tlsFlags(ca.Caller(trust.Cluster, "a")), "--tls-server-name", "localhost")...)
	w.await("web", "192.0.2.1:8080 passing")

	rollcall("instances").exits(t, 0, "192.0.2.1:8080")
	rollcall("resync", "a").exits(t, 0, "Resynced a: 1 Service, 1 instance.")
	rollcall("status", "a").exits(t, 0, "Writer: "+far.Address, "acked 2")
	rollcall("reap", "a").exits(t, 0, "no instance changed")
	rollcall("purge", "a").exits(t, 1, "connected")

	for _, args := range [][]string{{"events"}, {"events", "a", "--service", "web"}} {
		events := w.start(nil, slices.Concat(args, []string{"--writer", balancer}, admin)...)
		events.awaitLog("Watching", far.Address)
		address := fmt.Sprint("192.0.2.", 10+len(args))
		c.deploy("web", address)
		events.awaitLog("add", "delta", w.namespace+"/web", address+":8080", "passing")
		events.awaitLog("remove", "delta")
		events.stop()
	}
}

func TestCommandsCopeWithAWriterWhoseOwnAddressIsPrivate(t *testing.T) {
	t.Parallel()
	w, private := newWorld(t), stack.Address()
	near, far := w.writer(), w.writer("--advertise-address", private)
	eventually(t, near.answers("/readyz", 200))
	w.connect(far.Address, hello("a")).snapshot(service("web", "192.0.2.1")).awaitAck()

	rollcall := w.cli(near.Address)
	rollcall("status").exits(t, 3, "a live yes "+private+" 1 1 1 - 0 -", "lag and rejections are unknown", "--advertise-address")
	rollcall("reap", "a").exits(t, 1, "cannot reach the writer at "+private)
	w.start(nil, "events", "--writer", near.Address).awaitLog("Changes may be missing", private)

	rollcall = w.cli(near.Address + "," + far.Address)
	rollcall("status").exits(t, 0, "a live yes "+private+" 1 1 1 0s 0 0")
	rollcall("reap", "a").exits(t, 0)
}

func TestEventsFollowAClusterToItsNextWriter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.writer(), w.writer()
	both := first.Address + "," + second.Address
	w.connect(first.Address, hello("a")).snapshot().awaitAck()
	feeds := []*daemon{w.start(nil, "events", "a", "--writer", both, "-o", "json"), w.start(nil, "events", "--writer", both, "-o", "json")}
	for _, feed := range feeds {
		feed.awaitLog("Watching", first.Address)
	}
	first.stop()
	s := w.connect(second.Address, hello("a"))
	for _, feed := range feeds {
		feed.awaitLog("Changes may be missing")
		feed.awaitLog("Watching", second.Address)
	}
	s.snapshot(service("web", "192.0.2.1")).awaitAck()

	for _, feed := range feeds {
		feed.awaitLog("192.0.2.1")
		feed.stop()
		var event rollcallv1.WatchChangesResponse
		log := feed.Log()
		check(t, protojson.Unmarshal([]byte(log[strings.Index(log, "\n{"):]), &event))
		if change := event.GetChange(); change.GetKind() != rollcallv1.ChangeKind_CHANGE_KIND_ADD || change.GetReason() != rollcallv1.ChangeReason_CHANGE_REASON_SNAPSHOT {
			t.Errorf("got %v", change)
		}
	}
}

func TestAClustersOwnEventsComeFromWhicheverWriterHasIt(t *testing.T) {
	t.Parallel()
	w, ca := newWorld(t), certstest.New(t)
	served, own := tlsFlags(ca.Writer("127.0.0.1")), ca.Caller(trust.Cluster, "a")
	near, far := w.writer(served...), w.writer(served...)
	s := w.connect(far.Address, hello("a"), presenting(t, own)).snapshot().awaitAck()

	events := w.start(nil, append([]string{"events", "--writer", near.Address}, tlsFlags(own)...)...)
	events.awaitLog("Watching", far.Address)
	s.delta(service("web", "192.0.2.1")).awaitAck()
	events.awaitLog("add", "192.0.2.1:8080")
	events.stop()
	if events.countLog("may be missing") > 0 {
		t.Errorf("events printed:\n%s", events.Log())
	}
}

func TestWritersThatShareAnAdvertisedAddressAreFoundOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	near := w.writer()
	far := w.writer("--advertise-address", near.Address)
	w.connect(far.Address, hello("a")).snapshot().awaitAck()
	w.cli(near.Address)("status").exits(t, 3, "the same --advertise-address")
	w.cli(near.Address)("resync", "a").exits(t, 1, "its own --advertise-address")
}

func TestAnOrderGoesToNoWriterButTheOneThatWasNamed(t *testing.T) {
	t.Parallel()
	w, other := newWorld(t), newWorld(t)
	stranger := other.writer("--advertise-address", stack.Address())
	other.connect(stranger.Address, hello("a")).snapshot().awaitAck()
	// From here, the address that far advertises leads to another datacenter's writer.
	near, far := w.writer(), w.writer("--advertise-address", stranger.Address)
	w.connect(far.Address, hello("a")).snapshot().awaitAck()
	w.cli(near.Address)("reap", "a").exits(t, 1, "calls itself")
}
