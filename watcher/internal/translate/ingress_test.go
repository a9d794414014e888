package translate

import (
	"slices"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

type ingressEdit = func(*networkingv1.Ingress)

// behind returns a pod and an edited Ingress, which starts with the path "/" of
// www.example.com and the IP 203.0.113.30.
func behind(edits ...ingressEdit) []kube.Object {
	ingress := kube.Ingress("site", "www.example.com", "web", "203.0.113.30")
	for _, edit := range edits {
		edit(ingress)
	}
	return objects(ingress, slice(kube.Ready(pod1)))
}

func byHost(o *Options) { o.Ingress = true }
func byIP(o *Options)   { o.Ingress, o.IngressIPs = true, true }

func atHost(host string) ingressEdit {
	return func(i *networkingv1.Ingress) { i.Spec.Rules[0].Host = host }
}

func atPath(path string, kind networkingv1.PathType) ingressEdit {
	return func(i *networkingv1.Ingress) {
		first := &i.Spec.Rules[0].HTTP.Paths[0]
		first.Path, first.PathType = path, &kind
	}
}

func tlsFor(hosts ...string) ingressEdit {
	return func(i *networkingv1.Ingress) { i.Spec.TLS = []networkingv1.IngressTLS{{Hosts: hosts}} }
}

func status(entries ...networkingv1.IngressLoadBalancerIngress) ingressEdit {
	return func(i *networkingv1.Ingress) { i.Status.LoadBalancer.Ingress = entries }
}

func ruleFor(host, service string) ingressEdit {
	return func(i *networkingv1.Ingress) {
		i.Spec.Rules = append(i.Spec.Rules, kube.Ingress("", host, service).Spec.Rules...)
	}
}

func asDefault(i *networkingv1.Ingress) {
	i.Spec.DefaultBackend = &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web"}}
}

func noHTTP(i *networkingv1.Ingress)  { i.Spec.Rules[0].HTTP = nil }
func noRules(i *networkingv1.Ingress) { i.Spec.Rules = nil }

var pods, www = list("198.18.0.1:8080"), list("www.example.com:80")

func TestIngress(t *testing.T) {
	run(t, []scenario{
		{name: "off", objects: behind(), want: pods},
		{name: "host", options: byHost, objects: behind(), want: www},
		{name: "IP", options: byIP, objects: behind(), want: list("203.0.113.30:80")},
		{name: "IP without a host", options: byIP, objects: behind(atHost("")), want: list("203.0.113.30:80")},
		{name: "no ready pod", options: byHost, objects: objects(kube.Ingress("site", "a.example.com", "web"), slice(kube.NotReady(pod1))),
			want: list("a.example.com:80 critical")},
		{name: "a bad rule spoils no other", options: byHost, want: www, decision: "rule 1 of Ingress site is skipped",
			objects: behind(func(i *networkingv1.Ingress) {
				i.Spec.Rules = slices.Insert(i.Spec.Rules, 0, networkingv1.IngressRule{})
			})},
	})
}

func TestIngressPathsThatTakeAWholeHost(t *testing.T) {
	var scenarios []scenario
	for _, path := range list("", "/", "/*", "/.*", "/(.*)", "/?(.*)") {
		scenarios = append(scenarios, scenario{name: path, options: byHost, objects: behind(atPath(path, networkingv1.PathTypeImplementationSpecific)), want: www})
	}
	run(t, append(scenarios,
		scenario{name: "prefix /*", options: byHost, objects: behind(atPath("/*", networkingv1.PathTypePrefix)), want: www},
		scenario{name: "exact /", options: byHost, objects: behind(atPath("/", networkingv1.PathTypeExact)), want: www},
	))
}

func TestIngressTLS(t *testing.T) {
	secure := list("www.example.com:443")
	run(t, []scenario{
		{name: "listed", options: byHost, objects: behind(tlsFor("a.example.com", "www.example.com")), want: secure},
		{name: "letter case", options: byHost, objects: behind(tlsFor("WWW.example.com")), want: secure},
		{name: "wildcard", options: byHost, objects: behind(tlsFor("*.example.com")), want: secure},
		{name: "no hosts", options: byHost, objects: behind(tlsFor()), want: secure},
		{name: "no hosts anywhere", options: byIP, objects: behind(tlsFor(), atHost("")), want: list("203.0.113.30:443")},
		{name: "another host", options: byHost, objects: behind(tlsFor("other.example.com")), want: www},
		{name: "a wildcard is not two labels", options: byHost, objects: behind(tlsFor("*.com")), want: www},
		{name: "nor none", options: byHost, objects: behind(tlsFor("*.www.example.com")), want: www},
	})
}

func TestIngressDefaultBackend(t *testing.T) {
	api := atPath("/api", networkingv1.PathTypePrefix)
	run(t, []scenario{
		{name: "alone", options: byIP, objects: behind(asDefault, noRules), want: list("203.0.113.30:80")},
		{name: "of a rule without paths", options: byHost, objects: behind(asDefault, noHTTP), want: www},
		{name: "of what the paths leave", options: byHost, objects: behind(asDefault, api), want: www},
		{name: "beside a host of its own", options: byIP, objects: behind(asDefault, tlsFor("www.example.com")), want: list("203.0.113.30:443")},
		{name: "of all but another's host", options: byIP, objects: behind(asDefault, noRules, ruleFor("a.example.com", "other")), want: list("203.0.113.30:80")},
		{name: "a second rule takes the host", options: byHost, objects: behind(asDefault, api, ruleFor("www.example.com", "other")), want: pods, warnings: list("Ingress site")},
		{name: "a wildcard takes the host", options: byHost, objects: behind(asDefault, api, ruleFor("*.example.com", "other")), want: pods, warnings: list("Ingress site")},
		{name: "a rule takes all hosts", options: byIP, objects: behind(asDefault, api, ruleFor("", "other")), want: pods, warnings: list("Ingress site")},
	})
}

func TestIngressStatus(t *testing.T) {
	type entry = networkingv1.IngressLoadBalancerIngress
	blank := list(":80 unknown", "198.18.0.1:8080 fallback")
	run(t, []scenario{
		{name: "host name", options: byIP, objects: behind(status(entry{Hostname: "lb.example.com"})), want: list("lb.example.com:80")},
		{name: "IPs win", options: byIP, objects: behind(status(entry{Hostname: "lb.example.com"}, entry{IP: "203.0.113.1"})), want: list("203.0.113.1:80")},
		{name: "blank", options: byIP, objects: behind(status()), want: blank, warnings: list("status has no IP")},
		{name: "blank does not matter to a host", options: byHost, objects: behind(status()), want: www},
		{name: "other family", options: func(o *Options) { byIP(o); o.IPFamily = ipv6 }, objects: behind(), want: list(":80 unknown"), warnings: list("--ip-family=ipv6")},
		{name: "blank beside a full one", options: byIP, objects: append(behind(tlsFor()), kube.Ingress("new", "a.example.com", "web")),
			want: list(":80 unknown", "203.0.113.30:443"), warnings: list("Ingress new")},
	})
}

func TestAnIngressThatDoesNotCountIsWarnedOf(t *testing.T) {
	resource := func(i *networkingv1.Ingress) { i.Spec.Rules[0].HTTP.Paths[0].Backend.Service = nil }
	var scenarios []scenario
	for reason, edits := range map[string][]ingressEdit{
		"no host":                         {atHost("")},
		"wildcard":                        {atHost("*.example.com")},
		`no path "/"`:                     {atPath("/api", networkingv1.PathTypePrefix)},
		"rule 1: it has no path":          {atPath("/*", networkingv1.PathTypeExact)},
		"resource backend":                {resource, asDefault},
		"default backend: it has no host": {asDefault, noRules},
	} {
		scenarios = append(scenarios, scenario{name: reason, options: byHost, objects: behind(edits...), want: pods, warnings: list(reason)})
	}
	run(t, append(scenarios,
		scenario{name: "the type wins", options: byHost, service: with(kube.LoadBalancer("203.0.113.1")), objects: behind(),
			want: list("203.0.113.1:80"), warnings: list("its type, LoadBalancer,")},
		scenario{name: "external IPs win", options: byHost, service: with(externalIPs("203.0.113.1")), objects: behind(),
			want: list("203.0.113.1:80"), warnings: list("spec.externalIPs")},
	))
}
