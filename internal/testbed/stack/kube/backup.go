package kube

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// Backup copies etcd's data into a new directory under dir, and returns that. It
// can be given to Restore, or to StartEtcd.
func (e *Etcd) Backup(dir string) (string, error) {
	backup, err := os.MkdirTemp(dir, "backup-")
	if err != nil {
		return "", err
	}
	e.Pause()
	defer e.Resume()
	return backup, os.CopyFS(dataIn(backup), os.DirFS(dataIn(e.dir)))
}

// Restore restarts etcd from a backup, which it uses up. Its revision goes back,
// and its API servers are left running.
func (e *Etcd) Restore(ctx context.Context, backup string) error {
	e.Kill()
	if err := os.RemoveAll(dataIn(e.dir)); err != nil {
		return err
	}
	if err := os.Rename(dataIn(backup), dataIn(e.dir)); err != nil {
		return err
	}
	if err := e.Restart(); err != nil {
		return err
	}
	return e.Await(ctx, stack.Listening(e.Address))
}

// StartOn starts another API server of the same cluster, with the same credentials,
// on an etcd that was started from a backup. End it with Kill.
func (c *Cluster) StartOn(ctx context.Context, etcd *Etcd) (*Cluster, error) {
	other := &Cluster{CAFile: c.CAFile, Token: c.Token, dir: c.dir}
	if err := other.launch(ctx, etcd); err != nil {
		return nil, err
	}
	return other, nil
}

func dataIn(dir string) string { return filepath.Join(dir, "etcd") }
