// Package kube runs real Kubernetes API servers on loopback, and builds objects
// for them. No controller runs, so callers write EndpointSlices and statuses.
package kube

import (
	"context"
	"path/filepath"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// Etcd stores the state of any number of clusters.
type Etcd struct {
	*stack.Process
	// Address is host:port.
	Address string

	dir string
}

// StartEtcd starts etcd with its files in dir. End it with Kill.
func StartEtcd(ctx context.Context, dir string) (*Etcd, error) {
	binary, err := stack.Tool(ctx, "etcd")
	if err != nil {
		return nil, err
	}
	e := &Etcd{Address: stack.Address(), dir: dir}
	peerURL := "http://" + stack.Address()
	e.Process, err = stack.Start(stack.Command{Path: binary, LogFile: filepath.Join(dir, "etcd.log"), Args: []string{
		"--data-dir=" + dataIn(dir),
		"--listen-client-urls=http://" + e.Address,
		"--advertise-client-urls=http://" + e.Address,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--unsafe-no-fsync",
	}})
	if err != nil {
		return nil, err
	}
	if err := e.Await(ctx, stack.Listening(e.Address)); err != nil {
		e.Kill()
		return nil, err
	}
	return e, nil
}
