package consul_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(client *api.Client, key, value string) error {
	_, err := client.KV().Put(&api.KVPair{Key: key, Value: []byte(value)}, nil)
	return err
}

func expectValue(t *testing.T, d *consul.Datacenter, key, want string) {
	t.Helper()
	pair, _, err := d.Client.KV().Get(key, nil)
	check(t, err)
	if pair == nil || string(pair.Value) != want {
		t.Errorf("%s = %v, want %q", key, pair, want)
	}
}

func TestRaftIndexCountsWritesAndRestoreUndoesThem(t *testing.T) {
	t.Parallel()
	d := consul.ForTest(t, consul.Options{})
	check(t, put(d.Client, "key", "saved"))
	snapshot, err := d.SaveSnapshot()
	check(t, err)

	before, err := d.RaftIndex()
	check(t, err)
	check(t, put(d.Client, "key", "later"))
	after, err := d.RaftIndex()
	check(t, err)
	if after != before+1 {
		t.Errorf("one write took the Raft index from %d to %d", before, after)
	}

	check(t, d.RestoreSnapshot(snapshot))
	expectValue(t, d, "key", "saved")
}

func TestACLsOverTLS(t *testing.T) {
	t.Parallel()
	d := consul.ForTest(t, consul.Options{ACL: true, TLS: true})
	token, err := d.NewToken(`key "allowed" { policy = "write" }`)
	check(t, err)
	client, err := d.ClientWith(token)
	check(t, err)
	check(t, put(client, "allowed", ""))
	if err := put(client, "other", ""); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("a write outside the policy gave %v", err)
	}
}

func TestThreeServersKeepStateAcrossRestart(t *testing.T) {
	t.Parallel()
	d := consul.ForTest(t, consul.Options{Servers: 3})
	check(t, put(d.Client, "key", "kept"))
	check(t, d.Restart(t.Context()))
	expectValue(t, d, "key", "kept")
}
