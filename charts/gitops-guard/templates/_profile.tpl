{{/* What `profile` stands for. Values that are set win. With --reuse-values, newer keys may be missing altogether. */}}

{{/* The configuration, as YAML. */}}
{{- define "gitops-guard.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- if eq (toString .Values.profile) "protect" -}}
{{- range $section, $defaults := dict "deletions" (dict "mode" "protect" "appliesTo" "synced") "trash" (dict "enabled" true) -}}
{{- $given := get $config $section | default dict -}}
{{- range $key, $value := $defaults }}{{ if kindIs "invalid" (index $given $key) }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- $_ := set $config $section $given -}}
{{- end -}}
{{- end -}}
{{ toYaml $config }}
{{- end -}}

{{/* These two give "true" or nothing. */}}
{{- define "gitops-guard.keepsOnPrune" -}}
{{- $given := .Values.webhook.keepOnPrune -}}
{{- if kindIs "invalid" $given | ternary (eq (toString .Values.profile) "protect") $given }}true{{ end -}}
{{- end -}}

{{- define "gitops-guard.hasTrash" -}}
{{- if ((include "gitops-guard.config" . | fromYaml).trash | default dict).enabled }}true{{ end -}}
{{- end -}}
