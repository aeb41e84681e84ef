{{/*
What `profile` stands for. A value that is set wins over the profile. After `helm upgrade --reuse-values`, a newer key
may be missing altogether, so nothing here may rely on values.yaml.
*/}}

{{/* Gives `protect` or `warn`. */}}
{{- define "gitops-guard.profile" -}}
{{ .Values.profile | default "protect" }}
{{- end -}}

{{/* The configuration, as YAML, with the profile's values filled in. */}}
{{- define "gitops-guard.config" -}}
{{- $protect := dict "deletions" (dict "mode" "protect" "appliesTo" "synced") "trash" (dict "enabled" true) -}}
{{- $warn := dict "deletions" (dict "mode" "warn" "appliesTo" "gitops") "trash" (dict "enabled" false) -}}
{{- $profile := get (dict "protect" $protect "warn" $warn) (include "gitops-guard.profile" .) -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- range $sectionName, $defaults := $profile -}}
{{- $section := get $config $sectionName | default dict -}}
{{- range $key, $value := $defaults -}}
{{- if kindIs "invalid" (index $section $key) }}{{ $_ := set $section $key $value }}{{ end -}}
{{- end -}}
{{- $_ := set $config $sectionName $section -}}
{{- end -}}
{{- if and $config.trash.enabled (kindIs "invalid" $config.trash.secretsIn) }}{{ $_ := set $config.trash "secretsIn" .Release.Namespace }}{{ end -}}
{{ toYaml $config }}
{{- end -}}

{{/* What becomes of a delete where no label or annotation says otherwise: protect, warn, allow, audit or off. */}}
{{- define "gitops-guard.deletionsMode" -}}
{{- $config := include "gitops-guard.config" . | fromYaml -}}
{{- $ruleMode := get ($config.rules | default dict) "data-deletion" | default $config.mode | default "repair" -}}
{{- if has $ruleMode (list "audit" "off") }}{{ $ruleMode }}{{ else }}{{ $config.deletions.mode }}{{ end -}}
{{- end -}}

{{- define "gitops-guard.appliesTo" -}}
{{ (include "gitops-guard.config" . | fromYaml).deletions.appliesTo }}
{{- end -}}

{{/* The namespace that holds the copies of deleted Secrets, or nothing. */}}
{{- define "gitops-guard.secretsIn" -}}
{{- $trash := (include "gitops-guard.config" . | fromYaml).trash -}}
{{- if $trash.enabled }}{{ $trash.secretsIn }}{{ end -}}
{{- end -}}

{{/* The next three give "true" or nothing. */}}
{{- define "gitops-guard.hasTrash" -}}
{{- if (include "gitops-guard.config" . | fromYaml).trash.enabled }}true{{ end -}}
{{- end -}}

{{- define "gitops-guard.keepsOnPrune" -}}
{{- $keeps := .Values.webhook.keepOnPrune -}}
{{- if kindIs "invalid" $keeps }}{{ $keeps = eq (include "gitops-guard.profile" .) "protect" }}{{ end -}}
{{- if $keeps }}true{{ end -}}
{{- end -}}

{{/* Takes the root and a key of config.overrides, and says whether those labels or annotations count. */}}
{{- define "gitops-guard.overridable" -}}
{{- $overrides := .root.Values.config.overrides | default dict -}}
{{- if ne (toString (get $overrides .key)) "false" }}true{{ end -}}
{{- end -}}
