package watcher

import (
	"strings"
	"testing"
)

func TestAClusterUIDMustBeWhole(t *testing.T) {
	const uid = "0b9c1a52-7d3e-4f60-9a41-5c2e8d7f6b10"
	for typed, want := range map[string]string{"": "", uid: uid, " " + strings.ToUpper(uid) + "\r\n": uid} {
		if config, err := (Config{Options: DefaultOptions(), ClusterUID: typed}).clean(); err != nil || config.ClusterUID != want {
			t.Errorf("%q gives %q and %v", typed, config.ClusterUID, err)
		}
	}
	for _, typed := range []string{uid[:35], "kube-system", "<no value>"} {
		if _, err := New(Config{Options: DefaultOptions(), ClusterUID: typed}); err == nil || !strings.Contains(err.Error(), "--cluster-uid") {
			t.Errorf("%q gives %v", typed, err)
		}
	}
}
