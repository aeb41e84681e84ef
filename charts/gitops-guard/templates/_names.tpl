{{- define "gitops-guard.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-gitops-guard" .Release.Name) (contains "gitops-guard" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gitops-guard.webhookName" -}}
{{- .Values.webhook.name | default (printf "zz-%s" (include "gitops-guard.fullname" .)) -}}
{{- end -}}

{{- define "gitops-guard.host" -}}
{{ include "gitops-guard.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* The Secret with the CA or, in the other modes, with the serving certificate. */}}
{{- define "gitops-guard.secretName" -}}
{{- if eq .Values.certificates.mode "files" -}}
{{ required "certificates.files.secretName must be set in files mode" .Values.certificates.files.secretName }}
{{- else -}}
{{ include "gitops-guard.fullname" . }}-{{ ternary "ca" "tls" (eq .Values.certificates.mode "self-managed") }}
{{- end -}}
{{- end -}}

{{- define "gitops-guard.selectorLabels" -}}
app.kubernetes.io/name: gitops-guard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gitops-guard.labels" -}}
{{ include "gitops-guard.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Ends with the labels, so that a template can add more. */}}
{{- define "gitops-guard.metadata" -}}
name: {{ include "gitops-guard.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gitops-guard.labels" . | nindent 2 }}
{{- end -}}
