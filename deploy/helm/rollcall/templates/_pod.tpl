{{/*
Component: the template of a pod that has the component's settings and runs with
"args". With "job" set it is the purge's, which runs once and serves nothing.
*/}}
{{- define "rollcall.pod" -}}
{{- $values := .root.Values }}
{{- $identity := dict "root" .root "component" (ternary "purge" .component (eq .job true)) }}
{{- $labels := include "rollcall.labels" $identity | fromYaml }}
{{- $volumes := include "rollcall.volumes" . | trim -}}
metadata:
  labels:
    {{- merge (dict) $labels ($values.pod.labels | default dict) | toYaml | nindent 4 }}
  {{- with $values.pod.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "rollcall.name" $identity }}
  {{- /* A writer has a Kubernetes credential only to log in to Consul with. */}}
  automountServiceAccountToken: {{ or (ne .component "writer") (not (empty $values.consul.authMethod)) }}
  enableServiceLinks: false
  {{- range $key := list "securityContext" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values.pod $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- if .job }}
  restartPolicy: Never
  {{- else }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- toYaml $labels | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: rollcall
      image: {{ include "rollcall.image" .root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        {{- toYaml .args | nindent 8 }}
      env:
        {{- include "rollcall.env" . | trim | nindent 8 }}
      {{- if not .job }}
      ports:
        - {name: http, containerPort: 8080}
        {{- if eq .component "writer" }}
        - {name: grpc, containerPort: 7400}
        {{- end }}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      {{- with get $values.resources (include "rollcall.key" .) }}
      resources:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
  {{- with $volumes }}
      volumeMounts:
        {{- range fromYamlArray . }}
        - {name: {{ .name }}, mountPath: /etc/rollcall/{{ .name }}, readOnly: true}
        {{- end }}
  volumes:
    {{- . | nindent 4 }}
  {{- end }}
{{- end -}}
