{{- /* Component: a Certificate with the fields in "spec". */ -}}
{{- define "rollcall.certificate" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "rollcall.metadata" . | nindent 2 }}
spec:
  {{- $values := .root.Values.certManager }}
  {{- merge .spec (dict
    "secretName" (printf "%s-tls" (include "rollcall.name" .))
    "duration" $values.duration
    "privateKey" (dict "algorithm" "ECDSA" "rotationPolicy" "Always")
    "issuerRef" ($values.issuerRef | default (dict "name" (printf "%s-ca" (include "rollcall.prefix" .root))))
  ) | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.certManager.enabled }}
{{- $prefix := include "rollcall.prefix" . }}
{{- $clientUsages := list "digital signature" "client auth" }}

{{- if not .Values.certManager.issuerRef }}
{{- $ca := dict "root" $ "component" "ca" }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "rollcall.metadata" (merge (dict "suffix" "-signer") $ca) | nindent 2 }}
spec:
  selfSigned: {}
{{- include "rollcall.certificate" (merge (dict "spec" (dict
  "isCA" true
  "commonName" "rollcall CA"
  "duration" "87600h"
  "privateKey" (dict "rotationPolicy" "Never")
  "issuerRef" (dict "name" (printf "%s-ca-signer" $prefix))
)) $ca) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "rollcall.metadata" $ca | nindent 2 }}
spec:
  ca:
    secretName: {{ $prefix }}-ca-tls
{{- end }}

{{- if include "rollcall.hasWriter" . }}
{{- $writer := dict "root" $ "component" "writer" }}
{{- include "rollcall.certificate" (merge (dict "spec" (dict
  "secretName" (include "rollcall.tlsSecret" $writer)
  "dnsNames" (prepend (.Values.certManager.dnsNames | default list) (include "rollcall.writerHost" .))
  "ipAddresses" (.Values.certManager.ipAddresses | default list)
  "usages" (list "digital signature" "server auth")
)) $writer) }}
{{- end }}

{{- if include "rollcall.reader" . }}
{{- $watcher := dict "root" $ "component" "watcher" }}
{{- include "rollcall.certificate" (merge (dict "spec" (dict
  "secretName" (include "rollcall.tlsSecret" $watcher)
  "uris" (list (printf "spiffe://rollcall/cluster/%s" .Values.cluster.id))
  "usages" $clientUsages
)) $watcher) }}
{{- end }}

{{- range .Values.certManager.callers }}
{{- include "rollcall.certificate" (dict "root" $ "component" (replace "/" "-" .) "spec" (dict
  "uris" (list (printf "spiffe://rollcall/%s" .))
  "usages" $clientUsages
)) }}
{{- end }}
{{- end }}
