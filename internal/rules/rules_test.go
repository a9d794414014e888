package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	long := func(n int) string { return strings.Repeat("a", n) }
	for name, c := range map[string]struct {
		check     func(string) error
		good, bad []string
	}{
		"cluster ID":  {ClusterID, []string{"a", "eu-1", long(63)}, []string{"", "A", "a--2", "-a", "a-", "a.b", "a/b", "a\n", long(64)}},
		"node name":   {NodeName, []string{"k8s-sync", "A.b_c", long(200)}, []string{"", ".", "..", "a/b", "a?b", "a b", "a\n", long(201)}},
		"Service":     {Service, []string{"a/b", "1/2-3"}, []string{"", "a", "a/", "/b", "a/b/c", "A/b"}},
		"Consul name": {ConsulName, []string{"Web", "a.b c", "consul-ui", long(255)}, []string{"", " ", "consul", "CONSUL", "a\tb", long(256)}},
		"address":     {Address, []string{"192.0.2.1", "2001:db8::1", "db.example"}, []string{"", "0.0.0.0", "::", "[::]", "::ffff:0.0.0.0", "a b", long(256)}},
	} {
		for _, text := range slices.Concat(c.good, c.bad) {
			if err := c.check(text); (err == nil) != slices.Contains(c.good, text) {
				t.Errorf("%s %.20q: got %v", name, text, err)
			}
		}
	}
}

func TestMetaKeepsWhatConsulCanHold(t *testing.T) {
	meta := map[string]string{"a.b": "", "Consul-x": "", "external-source": "", "big": strings.Repeat("v", 513)}
	for i := range 70 {
		meta[fmt.Sprintf("k%02d", i)] = strings.Repeat("v", 512)
	}
	kept, omitted := Meta(meta)
	if len(kept) != MaxMetaPairs || kept["k00"] == "" || kept["k53"] == "" {
		t.Errorf("kept %d pairs; want k00 to k53", len(kept))
	}
	if len(omitted) != 5 || !strings.Contains(omitted[4].Error(), `16 meta pairs, from key "k54"`) {
		t.Errorf("omitted: %v", omitted)
	}
}

func TestTagsKeepTheirOrderWithinTheLimits(t *testing.T) {
	kept, omitted := Tags([]string{"k8s", "", strings.Repeat("t", 1025), "a"})
	if !slices.Equal(kept, []string{"k8s", "a"}) || len(omitted) != 2 {
		t.Errorf("kept %q, omitted %v", kept, omitted)
	}
	for size, want := range map[int]int{1: 256, 1024: 32} {
		if kept, omitted := Tags(slices.Repeat([]string{strings.Repeat("t", size)}, 300)); len(kept) != want || len(omitted) != 1 {
			t.Errorf("of 300 tags of %d bytes, kept %d and omitted %v; want %d", size, len(kept), omitted, want)
		}
	}
}
