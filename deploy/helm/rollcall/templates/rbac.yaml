{{- with include "rollcall.reader" . }}
{{- $this := dict "root" $ "component" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rollcall.clusterWideName" $this }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [services, nodes], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- if $.Values.cluster.import }}
  # Imported slices. RBAC cannot limit this to those with rollcall's label.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, update, delete]}
  {{- end }}
  {{- if $.Values.cluster.readinessGates }}
  # Readiness gates. RBAC cannot limit this to the pods that list the gate.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  {{- if $.Values.syncCatalog.ingress.enabled }}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  {{- end }}
  # Its UID tells this cluster from others.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # Warnings on Services.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "rollcall.clusterWideName" $this }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "rollcall.clusterWideName" $this | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rollcall.name" $this }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
rules:
  # Leader election. RBAC cannot limit a creation to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "rollcall.prefix" $ }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "rollcall.name" $this }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rollcall.name" $this }}, namespace: {{ quote $.Release.Namespace }}}
{{- if $.Values.syncCatalog.toK8S }}
{{- /* Releases of several namespaces may write to one. */}}
{{- $name := printf "%s-to-k8s" (include "rollcall.clusterWideName" $this) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ include "rollcall.writeNamespace" $ | quote }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
rules:
  # An ExternalName Service for each Consul name.
  - {apiGroups: [""], resources: [services], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ include "rollcall.writeNamespace" $ | quote }}
  labels:
    {{- include "rollcall.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rollcall.name" $this }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
