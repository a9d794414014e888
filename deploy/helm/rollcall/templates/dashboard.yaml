{{- if (.Values.dashboard).enabled }}
{{- $this := dict "root" $ "component" "dashboard" }}
{{- $dashboard := .Values.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rollcall.name" $this }}
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "rollcall.labels" $this | fromYaml) ($dashboard.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- dict "rollcall.json" (.Files.Get "monitoring/dashboard.json") | toYaml | nindent 2 }}
{{- end }}
