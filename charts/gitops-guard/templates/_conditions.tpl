{{/* CEL for the match conditions. Each mirrors a choice that the policy makes, from the same values. */}}

{{/* A list of globs as a regular expression, without anchors. */}}
{{- define "gitops-guard.alternatives" -}}
{{- $parts := list -}}
{{- range . -}}
{{- $parts = append $parts (regexQuoteMeta . | replace "\\*" ".*" | replace "\\?" ".") -}}
{{- end -}}
({{ join "|" $parts }})
{{- end -}}

{{- define "gitops-guard.matches" -}}
matches({{ printf "^%s$" (include "gitops-guard.alternatives" .) | quote }})
{{- end -}}

{{- define "gitops-guard.isManager" -}}
{{- $config := .Values.config.managers | default dict -}}
{{- $fieldManagers := $config.fieldManagers | default list -}}
{{- $accounts := list -}}
{{- range $tool, $identity := .Files.Get "files/managers.yaml" | fromYaml -}}
{{- $enabled := ne (toString $config.builtIn) "false" -}}
{{- if has $tool (list "helm" "kubectl") }}{{ $enabled = has $tool ($config.presets | default list) }}{{ end -}}
{{- if or $enabled (eq $tool "gitops-guard") -}}
{{- $fieldManagers = concat $fieldManagers $identity.fieldManagers -}}
{{- $accounts = concat $accounts $identity.serviceAccounts -}}
{{- end -}}
{{- end -}}
(has(request.options.fieldManager) && request.options.fieldManager.{{ include "gitops-guard.matches" $fieldManagers }})
{{- with $accounts }} || request.userInfo.username.matches({{ printf "^system:serviceaccount:[^:]*:%s$" (include "gitops-guard.alternatives" .) | quote }}){{ end }}
{{- with $config.users }} || request.userInfo.username.{{ include "gitops-guard.matches" . }}{{ end }}
{{- with $config.groups }} || (has(request.userInfo.groups) && request.userInfo.groups.exists(g, g.{{ include "gitops-guard.matches" . }})){{ end }}
{{- end -}}

{{/* Takes a list of Kind or Kind.group. */}}
{{- define "gitops-guard.isKind" -}}
{{- $globs := list -}}
{{- range . }}{{ $globs = append $globs (ternary . (printf "%s.*" .) (contains "." .)) }}{{ end -}}
(request.kind.kind + "." + (request.kind.group == "" ? "core" : request.kind.group)).{{ include "gitops-guard.matches" $globs }}
{{- end -}}

{{- define "gitops-guard.holdsData" -}}
{{- $builtIn := list "PersistentVolumeClaim.core" "PersistentVolume.core" "CustomResourceDefinition.apiextensions.k8s.io" "StatefulSet.apps" -}}
{{ include "gitops-guard.isKind" (concat $builtIn (.Values.config.dataKinds | default list)) }}
{{- end -}}

{{/* Takes the root and an audience. Gives nothing if no field is frozen for that audience. */}}
{{- define "gitops-guard.updatesFrozenKind" -}}
{{- $kinds := list -}}
{{- range .root.Values.config.frozen -}}
{{- if eq (.appliesTo | default "gitops") $.audience }}{{ $kinds = append $kinds .kind }}{{ end -}}
{{- end -}}
{{- with $kinds }} || (request.operation == "UPDATE" && {{ include "gitops-guard.isKind" (uniq .) }}){{ end -}}
{{- end -}}

{{- define "gitops-guard.isConcerned" -}}
{{ include "gitops-guard.isManager" . }}{{ include "gitops-guard.updatesFrozenKind" (dict "root" . "audience" "everyone") }}
{{- end -}}

{{- define "gitops-guard.mayBeRefused" -}}
{{- $annotation := quote "kubectl.kubernetes.io/last-applied-configuration" -}}
(request.operation == "CREATE" && has(object.metadata.resourceVersion))
{{- printf " || (has(object.metadata.annotations) && %s in object.metadata.annotations" $annotation }}
{{- printf " && object.metadata.annotations[%s].contains(%s))" $annotation (quote "\"resourceVersion\"") }}
{{- range list "gitops" "everyone" }}{{ include "gitops-guard.updatesFrozenKind" (dict "root" $ "audience" .) }}{{ end }}
{{- end -}}
