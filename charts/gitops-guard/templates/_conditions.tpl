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

{{/* The names of the managers that are switched on, as YAML. */}}
{{- define "gitops-guard.managers" -}}
{{- $config := .Values.config.managers | default dict -}}
{{- $fieldManagers := $config.fieldManagers | default list -}}
{{- $ofPresets := list -}}
{{- $accounts := list -}}
{{- range $tool, $identity := .Files.Get "files/managers.yaml" | fromYaml -}}
{{- $enabled := ne (toString $config.builtIn) "false" -}}
{{- if has $tool (list "helm" "kubectl") -}}
{{- $enabled = has $tool ($config.presets | default list) -}}
{{- if $enabled }}{{ $ofPresets = concat $ofPresets $identity.fieldManagers }}{{ end -}}
{{- end -}}
{{- if or $enabled (eq $tool "gitops-guard") -}}
{{- $fieldManagers = concat $fieldManagers $identity.fieldManagers -}}
{{- $accounts = concat $accounts $identity.serviceAccounts -}}
{{- end -}}
{{- end -}}
{{ dict "fieldManagers" $fieldManagers "presetFieldManagers" $ofPresets "serviceAccounts" $accounts | toYaml }}
{{- end -}}

{{/* Gives nothing if no user or group is a manager's. */}}
{{- define "gitops-guard.isManagerUser" -}}
{{- $config := .Values.config.managers | default dict -}}
{{- $ways := list -}}
{{- with (include "gitops-guard.managers" . | fromYaml).serviceAccounts -}}
{{- $ways = append $ways (printf "request.userInfo.username.matches(%s)" (printf "^system:serviceaccount:[^:]*:%s$" (include "gitops-guard.alternatives" .) | quote)) -}}
{{- end -}}
{{- with $config.users }}{{ $ways = append $ways (printf "request.userInfo.username.%s" (include "gitops-guard.matches" .)) }}{{ end -}}
{{- with $config.groups -}}
{{- $ways = append $ways (printf "(has(request.userInfo.groups) && request.userInfo.groups.exists(g, g.%s))" (include "gitops-guard.matches" .)) -}}
{{- end -}}
{{ join " || " $ways }}
{{- end -}}

{{- define "gitops-guard.hasManagersName" -}}
(has(request.options.fieldManager) && request.options.fieldManager.{{ include "gitops-guard.matches" (include "gitops-guard.managers" . | fromYaml).fieldManagers }})
{{- end -}}

{{- define "gitops-guard.isManager" -}}
{{ include "gitops-guard.hasManagersName" . }}
{{- with include "gitops-guard.isManagerUser" . }} || {{ . }}{{ end }}
{{- end -}}

{{/* These two take a list of Kind or Kind.group. The slash keeps a `*` in the kind from reaching into the group. */}}
{{- define "gitops-guard.matchesKinds" -}}
{{- $globs := list -}}
{{- range . -}}
{{- $parts := splitn "." 2 . -}}
{{- $globs = append $globs (printf "%s/%s" $parts._0 ($parts._1 | default "*")) -}}
{{- end -}}
{{ include "gitops-guard.matches" $globs }}
{{- end -}}

{{- define "gitops-guard.isKind" -}}
(request.kind.kind + "/" + (request.kind.group == "" ? "core" : request.kind.group)).{{ include "gitops-guard.matchesKinds" . }}
{{- end -}}

{{/* Gives nothing if nothing is excluded. */}}
{{- define "gitops-guard.isExcluded" -}}
{{- $exclude := .Values.config.exclude | default dict -}}
{{- $ways := list -}}
{{- with $exclude.namespaces }}{{ $ways = append $ways (printf "(has(request.namespace) && request.namespace.%s)" (include "gitops-guard.matches" .)) }}{{ end -}}
{{- with $exclude.kinds }}{{ $ways = append $ways (include "gitops-guard.isKind" .) }}{{ end -}}
{{ join " || " $ways }}
{{- end -}}

{{/* A match condition cannot read a CRD's categories, so it knows Crossplane's kinds by their fields. */}}
{{- define "gitops-guard.isCrossplanes" -}}
{{- $fields := (.Files.Get "files/kinds.yaml" | fromYaml).crossplaneFields -}}
(oldObject != null && has(oldObject.spec) && type(oldObject.spec) == map && {{ toJson $fields }}.exists(k, k in oldObject.spec))
{{- end -}}

{{/* Whether the object is of an operator's kind that can hold data. */}}
{{- define "gitops-guard.isOperated" -}}
{{- $lists := .Files.Get "files/kinds.yaml" | fromYaml -}}
{{ include "gitops-guard.isKind" (concat $lists.irreplaceable $lists.claimOwners) }} || {{ include "gitops-guard.isCrossplanes" . }}
{{- end -}}

{{- define "gitops-guard.holdsData" -}}
{{- $builtIn := (.Files.Get "files/kinds.yaml" | fromYaml).builtIn -}}
({{ include "gitops-guard.isKind" (concat $builtIn (.Values.config.dataKinds | default list)) }} || {{ include "gitops-guard.isOperated" . }})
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
