// Package reload keeps a value in step with the files that it is parsed from.
package reload

import (
	"bytes"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/logonce"
)

// Value is parsed from the last valid contents of some files. It reads them again
// on every use, so it needs no goroutine and notices a change however the files
// are replaced, including by the symbolic links that Kubernetes swaps.
type Value[T any] struct {
	paths []string
	parse func(contents [][]byte) (T, error)
	log   *slog.Logger

	mu       sync.Mutex
	current  T
	contents [][]byte // what current was parsed from
	logged   logonce.Causes
}

// Load reads the files, which must be valid now. parse gets their contents in
// the order of paths; its errors are logged, so they must not quote a secret.
func Load[T any](log *slog.Logger, parse func(contents [][]byte) (T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, log: log, logged: logonce.Causes{Limit: 1}}
	if _, err := v.refresh(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the files' value. While they are unreadable or invalid, as in the
// middle of a rotation, it returns the last valid one and logs the cause once.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	changed, err := v.refresh()
	if err == nil {
		v.logged.Reset()
	} else if v.logged.First(err.Error()) {
		v.log.Warn("cannot reload; keeping the previous contents", "files", v.paths, "error", err)
	}
	if changed {
		v.log.Info("reloaded", "files", v.paths)
	}
	return v.current
}

func (v *Value[T]) refresh() (changed bool, err error) {
	contents := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		contents[i], err = os.ReadFile(path)
		if err != nil {
			return false, err
		}
	}
	if v.contents != nil && slices.EqualFunc(contents, v.contents, bytes.Equal) {
		return false, nil
	}
	value, err := v.parse(contents)
	if err != nil {
		return false, err
	}
	v.current, v.contents = value, contents
	return true, nil
}
