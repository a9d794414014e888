{{- /* Component: the egress rules of its pods. */ -}}
{{- define "rollcall.egress" -}}
- ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
{{- if include "rollcall.hasWriter" .root }}
- to:
    - podSelector:
        matchLabels:
          {{- include "rollcall.labels" (dict "root" .root "component" "writer") | nindent 10 }}
  ports: [{protocol: TCP, port: 7400}]
{{- end }}
{{ toYaml .root.Values.networkPolicy.egress }}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $component := include "rollcall.deployed" . | fromJsonArray }}
{{- $this := dict "root" $ "component" $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rollcall.labels" $this | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        {{- range list "8080" (include "rollcall.metrics" $this | fromJson).port | compact | uniq }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq $component "writer" }}
    - ports: [{protocol: TCP, port: 7400}]
      from:
        - podSelector:
            matchLabels:
              {{- omit (include "rollcall.labels" $this | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
        {{- with $policy.writerFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- end }}
  {{- if $policy.egress }}
  egress:
    {{- include "rollcall.egress" $this | nindent 4 }}
  {{- end }}
{{- end }}

{{- /* The purge runs after the policies above are gone, perhaps in a namespace that denies all egress. */}}
{{- if and $policy.egress (include "rollcall.purgeValue" .) }}
{{- $this := dict "root" $ "component" "purge" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rollcall.metadata" $this | nindent 2 }}
  {{- include "rollcall.purgeHook" 0 | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rollcall.labels" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "rollcall.egress" $this | nindent 4 }}
{{- end }}
{{- end }}
