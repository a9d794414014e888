package release

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// version is a source tree of rollcall: a release, or the working tree.
type version struct {
	name, dir string
	// binary builds on first use.
	binary func() (stack.Binary, error)
}

func newVersion(name, dir string) *version {
	v := &version{name: name, dir: dir}
	v.binary = sync.OnceValues(func() (stack.Binary, error) { return v.build("rollcall") })
	return v
}

// build leaves out the debug information, which takes most of the time of a
// link, and the git stamp, which would give a release the working tree's commit.
func (v *version) build(program string, flags ...string) (stack.Binary, error) {
	output := filepath.Join(sharedDir, v.name, program)
	return stack.BuildFrom(context.Background(), v.dir, output, append(flags, "-ldflags=-w", "-buildvcs=false")...)
}

// versions has the working tree first, and then the releases.
var versions = sync.OnceValues(func() ([]*version, error) {
	root, err := stack.Root()
	if err != nil {
		return nil, err
	}
	all := []*version{newVersion("current", root)}
	for _, commit := range releases {
		dir, err := extract(root, commit)
		if err != nil {
			return nil, err
		}
		all = append(all, newVersion(commit[:7], dir))
	}
	return all, nil
})

// forEachRelease runs a parallel subtest for each release.
func forEachRelease(t *testing.T, test func(t *testing.T, released, current *version)) {
	t.Parallel()
	all, err := versions()
	check(t, err)
	for _, released := range all[1:] {
		t.Run(released.name, func(t *testing.T) {
			t.Parallel()
			test(t, released, all[0])
		})
	}
}

// bothWays runs a test twice for each release: as the first version beside the
// working tree, and as the second.
func bothWays(t *testing.T, test func(t *testing.T, first, second *version)) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		for _, pair := range [][2]*version{{released, current}, {current, released}} {
			t.Run(pair[0].name+"_to_"+pair[1].name, func(t *testing.T) {
				t.Parallel()
				test(t, pair[0], pair[1])
			})
		}
	})
}
