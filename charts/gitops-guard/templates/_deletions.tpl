{{/*
CEL for the entries that take deletes, and the updates that amount to one. It mirrors src/rules/data and errs towards
calling. tests/suite/conditions.rs holds the two against each other.
*/}}

{{/* What becomes of a delete with no label or annotation: warn, protect, allow, audit or off. */}}
{{- define "gitops-guard.deletionsMode" -}}
{{- $config := include "gitops-guard.config" . | fromYaml -}}
{{- $mode := get ($config.rules | default dict) "data-deletion" | default $config.mode | default "repair" -}}
{{- has $mode (list "audit" "off") | ternary $mode (get ($config.deletions | default dict) "mode" | default "warn") -}}
{{- end -}}

{{- define "gitops-guard.appliesTo" -}}
{{- get ((include "gitops-guard.config" . | fromYaml).deletions | default dict) "appliesTo" | default "gitops" -}}
{{- end -}}

{{/* Takes the root and a key of config.overrides. Gives "true" if that override counts. */}}
{{- define "gitops-guard.overridable" -}}
{{- if ne (toString (get (.root.Values.config.overrides | default dict) .key)) "false" }}true{{ end -}}
{{- end -}}

{{/* Takes an object, a part of its metadata, a key and a pattern. */}}
{{- define "gitops-guard.isMarked" -}}
{{- $marks := printf "%s.metadata.%s" (index . 0) (index . 1) -}}
(has({{ $marks }}) && {{ index . 2 | quote }} in {{ $marks }} && {{ $marks }}[{{ index . 2 | quote }}].matches({{ printf "^\\s*(%s)\\s*$" (index . 3) | quote }}))
{{- end -}}

{{/* Whether the object is data whatever it holds: by its annotation, or by dataKinds. */}}
{{- define "gitops-guard.isDeclaredData" -}}
{{- $ways := list -}}
{{- if include "gitops-guard.overridable" (dict "root" . "key" "objectMode") -}}
{{- $ways = list (include "gitops-guard.isMarked" (list "oldObject" "annotations" "gitops-guard.io/deletions" "protect")) -}}
{{- end -}}
{{- with .Values.config.dataKinds }}{{ $ways = append $ways (include "gitops-guard.isKind" .) }}{{ end -}}
({{ join " || " $ways | default "false" }})
{{- end -}}

{{/* Takes a list of field managers. */}}
{{- define "gitops-guard.wasWrittenBy" -}}
(has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(e, has(e.manager) && e.manager.{{ include "gitops-guard.matches" . }}))
{{- end -}}

{{/* Takes the root and an audience. */}}
{{- define "gitops-guard.isDeleter" -}}
{{- $user := "request.userInfo.username" -}}
{{- $lists := .root.Files.Get "files/kinds.yaml" | fromYaml -}}
{{- $managers := include "gitops-guard.managers" .root | fromYaml -}}
{{- $isSynced := include "gitops-guard.wasWrittenBy" $managers.fieldManagers -}}
{{- $isAccount := printf "%s.startsWith(\"system:serviceaccount:\")" $user -}}
{{- $outside := printf "!%s.startsWith(\"system:serviceaccount:kube-system:\")" $user -}}
{{- $others := list -}}
{{- $sweeps := "false" -}}
{{- if eq .audience "everyone" -}}
{{- $others = list $outside $isSynced -}}
{{- else if eq .audience "synced" -}}
{{- $others = list $isSynced -}}
{{- $isStorage := include "gitops-guard.isKind" (list "PersistentVolumeClaim.core" "PersistentVolume.core") -}}
{{- $sweeps = printf "(!%s || (%s && !%s)) && %s" (include "gitops-guard.isKind" (append $lists.builtIn "Namespace.core")) (include "gitops-guard.isDeclaredData" .root) $isStorage $isSynced -}}
{{- else -}}
{{- $others = list (printf "(%s && %s && %s)" $outside $isAccount $isSynced) -}}
{{- with $managers.presetFieldManagers }}{{ $others = append $others (printf "(%s && %s)" $outside (include "gitops-guard.wasWrittenBy" .)) }}{{ end -}}
{{- end -}}
{{- $isProvisioner := printf "request.operation == \"DELETE\" && request.kind.group == \"\" && request.kind.kind == \"PersistentVolume\" && %s && %s && !%s" $isAccount (include "gitops-guard.isReleased" "oldObject") (include "gitops-guard.hasRecord" "oldObject") -}}
{{- $ways := list (include "gitops-guard.isManagerUser" .root) (printf "((%s) && !(%s))" (join " || " $others) $isProvisioner) -}}
({{ $user }} in {{ toJson $lists.sweepers }} ? {{ $sweeps }} : !({{ $user }} in {{ toJson $lists.neverRefused }}) && ({{ compact $ways | join " || " }}))
{{- end -}}

{{/* Whether the object alone shows that its deletion may lose data. */}}
{{- define "gitops-guard.deletesData" -}}
{{- $phase := "has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase" -}}
{{- $retention := "oldObject.spec.persistentVolumeClaimRetentionPolicy" -}}
{{- $orphans := "has(request.options.propagationPolicy) && request.options.propagationPolicy == \"Orphan\"" -}}
(request.kind.group == "" ? (request.kind.kind == "Namespace"
{{- printf " || (request.kind.kind == \"PersistentVolumeClaim\" && %s == \"Bound\")" $phase }}
{{- printf " || (request.kind.kind == \"PersistentVolume\" && (%s" (include "gitops-guard.hasRecord" "oldObject") }}
{{- printf " || (%s in [\"Bound\", \"Released\"] && !%s))))" $phase (include "gitops-guard.isRetained" "oldObject") }}
{{- print " : request.kind.group == \"apps\" ? (request.kind.kind == \"StatefulSet\"" }}
{{- printf " && has(%s) && %s.whenDeleted == \"Delete\" && !(%s))" $retention $retention $orphans }}
{{- printf " : (request.kind.group == \"apiextensions.k8s.io\" || %s))" (include "gitops-guard.isOperated" .) }}
{{- printf " || %s" (include "gitops-guard.isDeclaredData" .) }}
{{- end -}}

{{/*
Only a controller can make an object the owner of a claim, since that takes a uid, and controllers do so for their own
kinds. Sparing the other built-in kinds keeps an ordinary prune away from the guard.
*/}}
{{- define "gitops-guard.mayOwnClaims" -}}
{{- $common := list "coordination.k8s.io" "discovery.k8s.io" "events.k8s.io" "networking.k8s.io" "rbac.authorization.k8s.io" -}}
request.kind.kind == "StatefulSet" || (request.kind.group.contains(".") && !(request.kind.group in {{ toJson $common }}))
{{- end -}}

{{/* Takes the root and an object. Whether that says that it may go. Such a delete must not wait for a guard that is down. */}}
{{- define "gitops-guard.isLetGo" -}}
{{- $ways := list "false" -}}
{{- $insists := list -}}
{{- if include "gitops-guard.overridable" (dict "root" .root "key" "objectMode") -}}
{{- $ways = list (include "gitops-guard.isMarked" (list .object "annotations" "gitops-guard.io/deletions" "allow|warn")) (include "gitops-guard.isMarked" (list .object "annotations" "gitops-guard.io/mode" "audit|off")) -}}
{{- $insists = list (include "gitops-guard.isMarked" (list .object "annotations" "gitops-guard.io/deletions" "protect")) -}}
{{- end -}}
{{- if include "gitops-guard.overridable" (dict "root" .root "key" "optIns") -}}
{{- $insists = append $insists (include "gitops-guard.isMarked" (list .object "annotations" "gitops-guard.io/allow-recreate" "false")) -}}
{{- $recreates := list (include "gitops-guard.isMarked" (list .object "annotations" "gitops-guard.io/allow-recreate" "true")) -}}
{{- range $key := (.root.Files.Get "files/kinds.yaml" | fromYaml).forceKeys -}}
{{- range list "annotations" "labels" }}{{ $recreates = append $recreates (include "gitops-guard.isMarked" (list $.object . $key "(?i)enabled")) }}{{ end -}}
{{- end -}}
{{- $ways = append $ways (printf "((%s) && !(%s))" (join " || " $recreates) (join " || " $insists)) -}}
{{- end -}}
{{ join " || " $ways }}
{{- end -}}

{{/*
Takes the root and a share: "critical" for what fails closed, "rest" for the others, or "all". It is one expression,
because the API server evaluates every condition of an entry, and `&&` stops at the first false.
*/}}
{{- define "gitops-guard.deleteMatters" -}}
{{- $root := .root -}}
{{- $audience := include "gitops-guard.appliesTo" $root -}}
{{- $counts := include "gitops-guard.isDeleter" (dict "root" $root "audience" $audience) -}}
{{- /* Under `everyone`, people do not wait for a guard that is down. */ -}}
{{- $waits := include "gitops-guard.isDeleter" (dict "root" $root "audience" (eq $audience "synced" | ternary "synced" "gitops")) -}}

{{- $data := include "gitops-guard.deletesData" $root -}}
{{- $critical := printf "(%s) && %s && !(%s)" $data $waits (include "gitops-guard.isLetGo" (dict "root" $root "object" "oldObject")) -}}
{{- $any := printf "(%s || %s) && %s" (include "gitops-guard.mayOwnClaims" $root) $data $counts -}}
{{- $delete := list (include "gitops-guard.share" (list .share $any $critical)) "oldObject != null" -}}
{{- $delete = append $delete "(!has(oldObject.metadata.deletionTimestamp) || (has(oldObject.metadata.finalizers) && \"orphan\" in oldObject.metadata.finalizers))" -}}

{{- $isManager := include "gitops-guard.hasManagersName" $root -}}
{{- $wasRetained := include "gitops-guard.isRetained" "oldObject" -}}
{{- $changesClaim := include "gitops-guard.changesClaim" . -}}
{{- $critical = printf "(%s ? %s : %s) && (%s || %s) && !(%s)" (include "gitops-guard.isReleased" "oldObject") $wasRetained $changesClaim $isManager $waits (include "gitops-guard.isLetGo" (dict "root" $root "object" "object")) -}}
{{- $any = printf "(%s || %s) && (%s || %s)" $wasRetained $changesClaim $isManager $counts -}}
{{- $update := list (printf "!%s && !%s" (include "gitops-guard.isRetained" "object") (include "gitops-guard.isOwnWrite" .)) -}}
{{- $update = concat $update (list (include "gitops-guard.hasClaim" "oldObject") (include "gitops-guard.hasClaim" "object") (include "gitops-guard.share" (list .share $any $critical))) -}}

(request.operation == "DELETE" ? {{ join " && " $delete }} : {{ join " && " $update }})
{{- with include "gitops-guard.isExcluded" $root }} && !({{ . }}){{ end }}
{{- end -}}

{{/* Takes a share, and the conditions for all and for what is critical. */}}
{{- define "gitops-guard.share" -}}
{{- $any := index . 1 }}{{ $critical := index . 2 -}}
{{ get (dict "all" $any "critical" $critical "rest" (printf "%s && !(%s)" $any $critical)) (first .) }}
{{- end -}}
