package e2e

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/trust"
)

func TestAClusterOnAnothersNodeNeitherSeesNorChangesIt(t *testing.T) {
	t.Parallel()
	w, ca := newWorld(t), certstest.New(t)
	writer := w.writer(tlsFlags(ca.Writer("127.0.0.1"))...)
	a, b := ca.Caller(trust.Cluster, "a"), ca.Caller(trust.Cluster, "b")
	w.connect(writer.Address, hello("b"), presenting(t, b)).snapshot(service("web", "192.0.2.2")).awaitAck()
	before := w.catalog()

	// A copy of b's settings: its node, its tag, its Service and even its mark.
	greeting, alike := hello("a"), service("web", "192.0.2.1")
	greeting.NodeName, greeting.Adoption = "k8s-sync-b", &rollcallv1.Adoption{SyncTag: "k8s"}
	alike.GetDefinition().Meta = map[string]string{"rollcall-cluster": "b"}
	w.connect(writer.Address, greeting, presenting(t, a)).snapshot(alike).awaitAck().leave()
	for want, files := range map[string]trust.Files{"192.0.2.1": a, "192.0.2.2": b} {
		check(t, sameSet("instances", []string{want}, listedAddresses(t, w.cli(writer.Address, tlsFlags(files)...)("instances", "-o", "json"))))
	}
	w.cli(writer.Address, tlsFlags(a)...)("purge", "a", "--wait", "30s").exits(t, 0, "1 instance removed")
	w.expectUntouched(before)
}

func TestOneCallerCannotUseUpAWritersStreams(t *testing.T) {
	t.Parallel()
	w, ca := newWorld(t), certstest.New(t)
	writer := w.writer(append(tlsFlags(ca.Writer("127.0.0.1")), "--max-streams", "33")...)
	conn := w.dial(writer.Address, presenting(t, ca.Caller(trust.Viewer, "leaky")))
	ctx, endAll := context.WithCancel(t.Context())
	defer endAll()
	for range 32 {
		watch, err := rollcallv1.NewInspectServiceClient(conn).WatchChanges(ctx, &rollcallv1.WatchChangesRequest{})
		check(t, err)
		check(t, errorOf(watch.Header()))
	}
	oneMore := callsOn(w, conn, "")["WatchChanges"]
	if err := oneMore(); status.Code(err) != codes.ResourceExhausted || !containsAll(err.Error(), "viewer/leaky") {
		t.Fatalf("a 33rd stream gave %v", err)
	}
	w.connect(writer.Address, hello("a"), presenting(t, ca.Caller(trust.Cluster, "a"))).snapshot().awaitAck()
	endAll()
	eventually(t, oneMore)
}
