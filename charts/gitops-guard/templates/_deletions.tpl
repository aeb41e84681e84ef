{{/* CEL for the entries that take DELETE. It mirrors src/policy/deletions.rs and src/rules/data, and errs towards calling. */}}

{{/* What becomes of a delete with no label or annotation: warn, protect, allow, audit or off. */}}
{{- define "gitops-guard.deletionsMode" -}}
{{- $config := .Values.config -}}
{{- $mode := get ($config.rules | default dict) "data-deletion" | default $config.mode | default "repair" -}}
{{- has $mode (list "audit" "off") | ternary $mode (get ($config.deletions | default dict) "mode" | default "warn") -}}
{{- end -}}

{{/* Takes the root and a key of config.overrides. Gives "true" if that override counts. */}}
{{- define "gitops-guard.overridable" -}}
{{- if ne (toString (get (.root.Values.config.overrides | default dict) .key)) "false" }}true{{ end -}}
{{- end -}}

{{/* Takes a list of field managers. */}}
{{- define "gitops-guard.wasWrittenBy" -}}
(has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(e, has(e.manager) && e.manager.{{ include "gitops-guard.matches" . }}))
{{- end -}}

{{/* Takes the root and an audience. */}}
{{- define "gitops-guard.isDeleter" -}}
{{- $user := "request.userInfo.username" -}}
{{- $managers := include "gitops-guard.managers" .root | fromYaml -}}
{{- $outside := printf "!%s.startsWith(\"system:serviceaccount:kube-system:\")" $user -}}
{{- $ways := list (include "gitops-guard.isManagerUser" .root) -}}
{{- if eq .audience "everyone" -}}
{{- $ways = append $ways $outside -}}
{{- else -}}
{{- $ways = append $ways (printf "(%s && %s.startsWith(\"system:serviceaccount:\") && %s)" $outside $user (include "gitops-guard.wasWrittenBy" $managers.fieldManagers)) -}}
{{- with $managers.presetFieldManagers }}{{ $ways = append $ways (printf "(%s && %s)" $outside (include "gitops-guard.wasWrittenBy" .)) }}{{ end -}}
{{- end -}}
(!({{ $user }} in {{ (.root.Files.Get "files/kinds.yaml" | fromYaml).neverRefused | toJson }}) && ({{ compact $ways | join " || " }}))
{{- end -}}

{{/* Whether the object alone shows that its deletion may lose data. */}}
{{- define "gitops-guard.deletesData" -}}
{{- $phase := "has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase" -}}
{{- $retention := "oldObject.spec.persistentVolumeClaimRetentionPolicy" -}}
{{- $orphans := "has(request.options.propagationPolicy) && request.options.propagationPolicy == \"Orphan\"" -}}
(request.kind.group == "" ? (request.kind.kind == "Namespace"
{{- printf " || (request.kind.kind == \"PersistentVolumeClaim\" && %s == \"Bound\")" $phase }}
{{- printf " || (request.kind.kind == \"PersistentVolume\" && %s in [\"Bound\", \"Released\"]" $phase }}
{{- print " && oldObject.spec.persistentVolumeReclaimPolicy != \"Retain\"))" }}
{{- print " : request.kind.group == \"apps\" ? (request.kind.kind == \"StatefulSet\"" }}
{{- printf " && has(%s) && %s.whenDeleted == \"Delete\" && !(%s))" $retention $retention $orphans }}
{{- printf " : (request.kind.group == \"apiextensions.k8s.io\" || %s))" (include "gitops-guard.isOperated" .) }}
{{- with .Values.config.dataKinds }} || {{ include "gitops-guard.isKind" . }}{{ end }}
{{- end -}}

{{/*
Only a controller can make an object the owner of a claim, since that takes a uid, and controllers do so for their own
kinds. Sparing the other built-in kinds keeps an ordinary prune away from the guard.
*/}}
{{- define "gitops-guard.mayOwnClaims" -}}
{{- $common := list "coordination.k8s.io" "discovery.k8s.io" "events.k8s.io" "networking.k8s.io" "rbac.authorization.k8s.io" -}}
request.kind.kind == "StatefulSet" || (request.kind.group.contains(".") && !(request.kind.group in {{ toJson $common }}))
{{- end -}}

{{/* Takes a part of the metadata, a key and a pattern. */}}
{{- define "gitops-guard.isMarked" -}}
{{- $marks := printf "oldObject.metadata.%s" (index . 0) -}}
(has({{ $marks }}) && {{ index . 1 | quote }} in {{ $marks }} && {{ $marks }}[{{ index . 1 | quote }}].matches({{ printf "^\\s*(%s)\\s*$" (index . 2) | quote }}))
{{- end -}}

{{/* Whether the object itself says that it may go. Such a delete must not wait for a guard that is down. */}}
{{- define "gitops-guard.isLetGo" -}}
{{- $ways := list "false" -}}
{{- $insists := list -}}
{{- if include "gitops-guard.overridable" (dict "root" . "key" "objectMode") -}}
{{- $ways = list (include "gitops-guard.isMarked" (list "annotations" "gitops-guard.io/deletions" "allow|warn")) (include "gitops-guard.isMarked" (list "annotations" "gitops-guard.io/mode" "audit|off")) -}}
{{- $insists = list (include "gitops-guard.isMarked" (list "annotations" "gitops-guard.io/deletions" "protect")) -}}
{{- end -}}
{{- if include "gitops-guard.overridable" (dict "root" . "key" "optIns") -}}
{{- $insists = append $insists (include "gitops-guard.isMarked" (list "annotations" "gitops-guard.io/allow-recreate" "false")) -}}
{{- $recreates := list (include "gitops-guard.isMarked" (list "annotations" "gitops-guard.io/allow-recreate" "true")) -}}
{{- range $key := (.Files.Get "files/kinds.yaml" | fromYaml).forceKeys -}}
{{- range list "annotations" "labels" }}{{ $recreates = append $recreates (include "gitops-guard.isMarked" (list . $key "(?i)enabled")) }}{{ end -}}
{{- end -}}
{{- $ways = append $ways (printf "((%s) && !(%s))" (join " || " $recreates) (join " || " $insists)) -}}
{{- end -}}
{{ join " || " $ways }}
{{- end -}}

{{/*
Takes the root and a share: "critical" for the deletes that fail closed, "rest" for the others, or "all". It is one
expression, because the API server evaluates every condition of an entry, and `&&` stops at the first false.
*/}}
{{- define "gitops-guard.deleteMatters" -}}
{{- $root := .root -}}
{{- $data := include "gitops-guard.deletesData" $root -}}
{{- $audience := get ($root.Values.config.deletions | default dict) "appliesTo" | default "gitops" -}}
{{- $critical := printf "(%s) && %s && !(%s)" $data (include "gitops-guard.isDeleter" (dict "root" $root "audience" "gitops")) (include "gitops-guard.isLetGo" $root) -}}
{{- $any := printf "(%s || %s) && %s" (include "gitops-guard.mayOwnClaims" $root) $data (include "gitops-guard.isDeleter" (dict "root" $root "audience" $audience)) -}}
{{- $terms := list (get (dict "all" $any "critical" $critical "rest" (printf "%s && !(%s)" $any $critical)) .share) "oldObject != null" -}}
{{- $terms = append $terms "!(request.kind.group == \"\" && request.kind.kind == \"Pod\")" -}}
{{- $terms = append $terms "(!has(oldObject.metadata.deletionTimestamp) || (has(oldObject.metadata.finalizers) && \"orphan\" in oldObject.metadata.finalizers))" -}}
{{- with include "gitops-guard.isExcluded" $root }}{{ $terms = append $terms (printf "!(%s)" .) }}{{ end -}}
{{ join " && " $terms }}
{{- end -}}
