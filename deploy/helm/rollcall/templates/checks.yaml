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

{{- $imports := or $values.cluster.import $values.syncCatalog.toK8S }}
{{- if and $imports (not $reader) }}
{{- fail "cluster.import and syncCatalog.toK8S need a watcher: set watcher.enabled, or set writer.serveImports alone to serve other clusters" }}
{{- end }}

{{- if and $imports $hasWriter (not $values.watcher.writers) }}
{{- if not $values.writer.serveImports }}
{{- fail "cluster.import and syncCatalog.toK8S need writer.serveImports, which lets the writer's clusters read the catalog: set it too" }}
{{- end }}
{{- if $values.writer.policy }}
{{- $importNames := list }}
{{- range $values.writer.policy.clusters }}
{{- $importNames = concat $importNames (.importNames | default list) }}
{{- end }}
{{- if not $importNames }}
{{- fail "writer.policy lets no cluster import: add importNames to this cluster's rule, with the Consul names or \"*\"" }}
{{- end }}
{{- end }}
{{- end }}

{{- if not (include "rollcall.exports" .) }}
{{- if not $values.syncCatalog.enabled }}
{{- fail "syncCatalog.toConsul=false needs syncCatalog.enabled: a watcher always syncs to Consul, though with syncCatalog.default=false only Services that ask for it" }}
{{- end }}
{{- if not $imports }}
{{- fail "syncCatalog.toConsul=false leaves nothing to do: set syncCatalog.toK8S or cluster.import" }}
{{- end }}
{{- if $values.cluster.purgeOnUninstall }}
{{- fail "syncCatalog.toConsul=false leaves Consul as it is, and cluster.purgeOnUninstall would remove what consul-k8s registers: choose one" }}
{{- end }}
{{- if $values.cluster.readinessGates }}
{{- fail "syncCatalog.toConsul=false registers nothing, and cluster.readinessGates waits for that: choose one" }}
{{- end }}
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
