package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// kubelet runs a namespace's pods as processes, since the tests have no container
// engine. It changes only what a container would isolate: ports move to loopback,
// volumes to a directory, and a Service's name to the addresses of its pods.
type kubelet struct {
	*cluster
	pods []*pod
	// container, if set, replaces the tests' binary. It returns a program that runs
	// the pod's rollcall, and what turns a path in the container into one for it.
	container func(*corev1.Pod) (stack.Binary, *strings.Replacer)
}

type pod struct {
	*daemon
	world *world
	spec  *corev1.Pod
	env   []string
	// program is rollcall in the pod.
	program stack.Binary
	// ports maps ":8080" to its address on loopback.
	ports map[string]string
}

// deployment starts one replica of a Deployment, and waits for its probes.
func (k *kubelet) deployment(name string) *pod {
	t := k.world.t
	t.Helper()
	deployment, err := k.Client.AppsV1().Deployments(k.namespace).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	p := k.start(deployment.Spec.Template)
	for _, probe := range []*corev1.Probe{p.spec.Spec.Containers[0].LivenessProbe, p.spec.Spec.Containers[0].ReadinessProbe} {
		p.HTTPAddress = p.address(probe.HTTPGet.Port.String())
		eventually(t, p.answers(probe.HTTPGet.Path, 200))
	}
	return p
}

func (k *kubelet) start(template corev1.PodTemplateSpec) *pod {
	k.world.t.Helper()
	p := &pod{world: k.world, spec: k.admit(template), ports: map[string]string{}}
	container := p.spec.Spec.Containers[0]
	paths, variables := k.mount(p.spec), map[string]string{}
	p.program = k.world.binary()
	if k.container != nil {
		p.program, paths = k.container(p.spec)
	}
	for _, variable := range container.Env {
		value := paths.Replace(expandVariables(variable.Value, variables))
		if variable.ValueFrom != nil {
			value = podFields[variable.ValueFrom.FieldRef.FieldPath]
		}
		variables[variable.Name] = value
	}
	k.resolveWriter(variables)
	variables["KUBECONFIG"] = k.credential(p.spec)
	for name, value := range variables {
		p.env = append(p.env, name+"="+value)
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, p.onLoopback(expandVariables(arg, variables)))
	}
	process, err := p.program.Start(k.world.logFile(args[0]), p.env, args...)
	check(k.world.t, err)
	p.daemon = k.world.supervise(&stack.Daemon{Process: process})
	k.pods = append(k.pods, p)
	return p
}

// admit has the API server judge a pod by the strictest Pod Security Standard.
func (k *kubelet) admit(template corev1.PodTemplateSpec) *corev1.Pod {
	t, core := k.world.t, k.Client.CoreV1()
	t.Helper()
	namespace, err := core.Namespaces().Get(t.Context(), k.namespace, metav1.GetOptions{})
	check(t, err)
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	check(t, errorOf(core.Namespaces().Update(t.Context(), namespace, metav1.UpdateOptions{})))
	template.GenerateName = "pod-"
	admitted, err := core.Pods(k.namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	check(t, err)
	return admitted
}

// A pod's name is advertised, so it too must lead to loopback.
var podFields = map[string]string{"status.podIP": "127.0.0.1", "status.hostIP": "127.0.0.1", "metadata.name": "localhost"}

func expandVariables(text string, variables map[string]string) string {
	pairs := []string{"$$", "$"}
	for name, value := range variables {
		pairs = append(pairs, "$("+name+")", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// mount writes out a pod's volumes, and returns what turns a path in the
// container into one on this machine.
func (k *kubelet) mount(p *corev1.Pod) *strings.Replacer {
	var pairs []string
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		dir := k.world.t.TempDir()
		volume := p.Spec.Volumes[slices.IndexFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for name, content := range k.files(volume) {
			check(k.world.t, os.WriteFile(filepath.Join(dir, name), content, 0o400))
		}
		pairs = append(pairs, mount.MountPath+"/", dir+"/")
	}
	return strings.NewReplacer(pairs...)
}

func (k *kubelet) files(volume corev1.Volume) map[string][]byte {
	t, files := k.world.t, map[string][]byte{}
	if volume.ConfigMap != nil {
		configMap, err := k.Client.CoreV1().ConfigMaps(k.namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		check(t, err)
		for name, content := range configMap.Data {
			files[name] = []byte(content)
		}
		return files
	}
	secret, err := k.Client.CoreV1().Secrets(k.namespace).Get(t.Context(), volume.Secret.SecretName, metav1.GetOptions{})
	check(t, err)
	if len(volume.Secret.Items) == 0 {
		return secret.Data
	}
	for _, item := range volume.Secret.Items {
		files[item.Path] = secret.Data[item.Key]
	}
	return files
}

// credential returns a kubeconfig with the token of the pod's ServiceAccount, if
// the pod mounts one.
func (k *kubelet) credential(p *corev1.Pod) string {
	t := k.world.t
	check(t, errorOf(k.Client.CoreV1().ServiceAccounts(k.namespace).Get(t.Context(), p.Spec.ServiceAccountName, metav1.GetOptions{})))
	if !*p.Spec.AutomountServiceAccountToken {
		return os.DevNull
	}
	token, err := k.AccountToken(t.Context(), k.namespace, p.Spec.ServiceAccountName)
	check(t, err)
	kubeconfig, err := k.KubeconfigFor(k.Address, token)
	check(t, err)
	return kubeconfig
}

// resolveWriter follows a Service's name in ROLLCALL_WRITER to its pods.
func (k *kubelet) resolveWriter(variables map[string]string) {
	t := k.world.t
	name, port, found := strings.Cut(variables["ROLLCALL_WRITER"], "."+k.namespace+".svc:")
	if !found {
		return
	}
	service, err := k.Client.CoreV1().Services(k.namespace).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	var addresses []string
	for _, p := range k.pods {
		if labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(p.spec.Labels)) && fmt.Sprint(service.Spec.Ports[0].Port) == port {
			addresses = append(addresses, p.address(service.Spec.Ports[0].TargetPort.String()))
		}
	}
	if len(addresses) == 0 {
		t.Fatalf("%s leads to no pod", variables["ROLLCALL_WRITER"])
	}
	variables["ROLLCALL_WRITER"], variables["ROLLCALL_TLS_SERVER_NAME"] = strings.Join(addresses, ","), name+"."+k.namespace+".svc"
}

var listenArgument = regexp.MustCompile(`^(--[a-z-]*listen=).*(:\d+)$`)

func (p *pod) onLoopback(arg string) string {
	parts := listenArgument.FindStringSubmatch(arg)
	if parts == nil {
		return arg
	}
	p.ports[parts[2]] = stack.Address()
	return parts[1] + p.ports[parts[2]]
}

// address returns where a named port of the container is served.
func (p *pod) address(portName string) string {
	for _, port := range p.spec.Spec.Containers[0].Ports {
		if address, ok := p.ports[fmt.Sprint(":", port.ContainerPort)]; ok && port.Name == portName {
			return address
		}
	}
	p.t.Fatalf("no argument of the pod listens on a port named %s", portName)
	return ""
}

// exec is kubectl exec POD -- rollcall ARGS.
func (p *pod) exec(args ...string) result {
	p.t.Helper()
	// The pod's own variable, if it has one, wins over this default.
	env := append([]string{"ROLLCALL_WRITER=" + p.ports[":7400"]}, p.env...)
	return p.world.runProgram(string(p.program), env, args...)
}
