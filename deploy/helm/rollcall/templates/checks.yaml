{{- /* Refuses the combinations of values that the schema cannot explain well. */ -}}
{{- $values := .Values }}
{{- $reader := include "rollcall.reader" . }}
{{- $hasWriter := include "rollcall.hasWriter" . }}

{{- if not (or $reader $hasWriter) }}
{{- fail "there is nothing to install: set writer.enabled, watcher.enabled or syncCatalog.enabled" }}
{{- end }}

{{- if and (eq $reader "watcher") (not $hasWriter) (not $values.watcher.writers) }}
{{- fail "the watcher has no writer: set watcher.writers to a list of HOST:PORT, or set writer.enabled" }}
{{- end }}

{{- if and $values.syncCatalog.enabled (or $values.watcher.writers $values.writer.policy $values.certManager.enabled) }}
{{- fail "syncCatalog.enabled runs one process that writes to Consul itself: turn it off, or remove watcher.writers, writer.policy and certManager.enabled" }}
{{- end }}

{{- if and $reader (not (or $values.syncCatalog.k8sAllowNamespaces $values.syncCatalog.k8sSourceNamespace)) }}
{{- fail "syncCatalog.k8sAllowNamespaces is empty, which is no namespace to consul-k8s and all to rollcall: list the namespaces, or \"*\"" }}
{{- end }}

{{- if $values.syncCatalog.toK8S }}
{{- fail "syncCatalog.toK8S is not supported: rollcall syncs only from Kubernetes to Consul" }}
{{- end }}

{{- if and $values.cluster.purgeOnUninstall $hasWriter }}
{{- fail "cluster.purgeOnUninstall needs a writer that outlives the release: install the writer as another release, or use syncCatalog.enabled" }}
{{- end }}

{{- if and $values.consul.authMethod $values.consul.tokenSecret.name }}
{{- fail "consul.authMethod and consul.tokenSecret are both set: choose one" }}
{{- end }}

{{- if $values.certManager.enabled }}
{{- if $values.insecure }}
{{- fail "certManager.enabled and insecure are both set: choose one" }}
{{- end }}
{{- if and $reader (not $values.cluster.id) }}
{{- fail "certManager.enabled needs cluster.id, for the watcher's certificate" }}
{{- end }}
{{- if not (or $hasWriter $values.certManager.issuerRef) }}
{{- fail "certManager.issuerRef must name an issuer whose CA the writer trusts" }}
{{- end }}
{{- end }}
