{{- /*
A purge is refused while the watcher is connected, so it runs after the release's
objects are gone, and brings its own ServiceAccount.
*/ -}}
{{- define "rollcall.purgeHook" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.cluster.purgeOnUninstall }}
{{- $this := dict "root" $ "component" "purge" }}
{{- $args := list "purge" "--self" "--wait=2m" "--ignore-not-found" }}
{{- if .Values.syncCatalog.enabled }}
{{- $args = list "sync-catalog" "--purge-k8s-services-from-node" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
  {{- include "rollcall.purgeHook" 0 | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rollcall.clusterWideName" $this }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
  {{- include "rollcall.purgeHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "rollcall.clusterWideName" $this }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
  {{- include "rollcall.purgeHook" 0 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "rollcall.clusterWideName" $this | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rollcall.name" $this }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
  {{- include "rollcall.purgeHook" 1 | nindent 2 }}
spec:
  # Within the five minutes that Helm waits.
  activeDeadlineSeconds: 280
  template:
    {{- include "rollcall.pod" (dict "root" $ "component" (include "rollcall.reader" .) "args" $args "job" true) | nindent 4 }}
{{- end }}
