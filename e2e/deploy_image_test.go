package e2e

import (
	"debug/elf"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

var realImage = flag.Bool("image", false, "build the image as it is shipped, and run its pods in a chroot; needs root")

// registry starts an image registry that keeps its state in memory, and returns its address.
func (w *world) registry() string {
	w.t.Helper()
	address := stack.Address()
	process, err := stack.Start(stack.Command{Path: w.tool("crane"), Args: []string{"registry", "serve", "--address", address}, LogFile: w.logFile("registry")})
	check(w.t, err)
	w.supervise(&stack.Daemon{Process: process})
	check(w.t, process.Await(w.t.Context(), stack.Listening(address)))
	return address
}

// image is one architecture of an image that has been pulled and unpacked.
type image struct {
	root   string
	Config struct {
		User            string
		Entrypoint, Env []string
	}
}

func (w *world) pull(reference, architecture string) image {
	w.t.Helper()
	pulled := image{root: w.t.TempDir()}
	check(w.t, os.Chmod(pulled.root, 0o755))
	crane := func(args ...string) string {
		return outputIn(w.t, w.dir, "env", append([]string{"DOCKER_CONFIG=" + w.dir, w.tool("crane"), "--platform", "linux/" + architecture}, args...)...)
	}
	check(w.t, json.Unmarshal([]byte(crane("config", reference)), &pulled))
	crane("export", reference, "image.tar")
	outputIn(w.t, w.dir, "tar", "-xpf", "image.tar", "-C", pulled.root)
	return pulled
}

func (i image) entrypoint() string { return filepath.Join(i.root, i.Config.Entrypoint[0]) }

// pullImages has the kubelet run each pod from the image that its spec names.
func (k *kubelet) pullImages() {
	k.container = func(p *corev1.Pod) (stack.Binary, *strings.Replacer) {
		pulled := k.world.pull(p.Spec.Containers[0].Image, runtime.GOARCH)
		if *realImage {
			return k.confine(p, pulled), strings.NewReplacer()
		}
		// Built like the tests, the binary needs this machine's C library.
		return stack.Binary(pulled.entrypoint()), k.mount(p)
	}
}

// confine returns a script that runs an image's program as its user, with the image as a
// read-only root. The pod's volumes and token are where a kubelet puts them. The mounts are
// in a namespace of their own, which ends with the process.
func (k *kubelet) confine(p *corev1.Pod, pulled image) stack.Binary {
	t := k.world.t
	write := func(dir string, files map[string][]byte) {
		check(t, os.MkdirAll(filepath.Join(pulled.root, dir), 0o755))
		for name, content := range files {
			check(t, os.WriteFile(filepath.Join(pulled.root, dir, name), content, 0o644))
		}
	}
	write("/proc", nil)
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		for _, volume := range p.Spec.Volumes {
			if volume.Name == mount.Name {
				write(mount.MountPath, k.files(volume))
			}
		}
	}
	if *p.Spec.AutomountServiceAccountToken {
		token, err := k.AccountToken(t.Context(), k.namespace, p.Spec.ServiceAccountName)
		check(t, err)
		write("/var/run/secrets/kubernetes.io/serviceaccount",
			map[string][]byte{"token": []byte(token), "ca.crt": []byte(readText(t, k.CAFile)), "namespace": []byte(k.namespace)})
	}
	host, port, err := net.SplitHostPort(k.Address)
	check(t, err)
	// The program is found on the image's PATH, as kubectl exec finds it.
	script := fmt.Sprintf(`#!/bin/sh
unset KUBECONFIG
export HOME=/ KUBERNETES_SERVICE_HOST=%s KUBERNETES_SERVICE_PORT=%s
exec unshare --mount --propagation private sh -ec '
	mount --bind "$0" "$0"
	mount -o remount,bind,ro "$0"
	mount -t proc proc "$0/proc"
	exec env %s "$(command -v chroot)" --userspec=%s --groups= "$0" rollcall "$@"
' '%s' "$@"
`, host, port, strings.Join(pulled.Config.Env, " "), pulled.Config.User, pulled.root)
	path := filepath.Join(t.TempDir(), "container")
	check(t, os.WriteFile(path, []byte(script), 0o700))
	return stack.Binary(path)
}

// expectConfined asks the kernel how a pod runs.
func (p *pod) expectConfined() {
	p.t.Helper()
	proc := fmt.Sprint("/proc/", p.PID())
	if status := readText(p.t, proc+"/status"); !containsAll(status, "Uid:\t65532\t65532", "Gid:\t65532\t65532", "CapEff:\t0000000000000000") {
		p.t.Errorf("the pod runs with:\n%s", status)
	}
	if err := os.Mkdir(proc+"/root/written", 0o700); !errors.Is(err, syscall.EROFS) {
		p.t.Errorf("a write to the pod's root gives %v", err)
	}
}

func TestTheImageIsStaticAndReproducibleOnBothArchitectures(t *testing.T) {
	if !*realImage {
		t.Skip("run make test-image")
	}
	w := newWorld(t)
	root, err := stack.Root()
	check(t, err)
	repository := w.registry() + "/rollcall"
	pushFromANewClone := func(umask string) string {
		clone := t.TempDir()
		outputIn(t, clone, "sh", "-ec", `umask "$0"; git clone --quiet "file://$1" .; DOCKER_CONFIG=$PWD make push IMAGE="$2" VERSION=1.10`, umask, root, repository)
		return readText(t, clone+"/bin/image-values.yaml")
	}
	if first, second := pushFromANewClone("022"), pushFromANewClone("077"); first != second || !strings.Contains(first, "sha256:") {
		t.Errorf("two clones of one commit give:\n%s%s", first, second)
	}
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		path := w.pull(repository+":1.10", architecture).entrypoint()
		if got := staticMachine(t, path); got != machine {
			t.Errorf("the image for %s has a binary for %s", architecture, got)
		}
	}
}

// staticMachine returns what a binary is for, and fails the test if it needs a C library.
func staticMachine(t *testing.T, path string) elf.Machine {
	t.Helper()
	file, err := elf.Open(path)
	check(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s is not static", path)
	}
	return file.Machine
}
