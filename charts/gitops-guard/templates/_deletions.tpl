{{/*
CEL for the entries that fail closed on a delete. It decides only which deletes must wait while no replica answers:
the engine judges every delete, through the entry that fails open. The lists come from the engine's own tables, in
files/kinds.yaml, and tests/suite/conditions.rs holds these conditions against the engine.
*/}}

{{/* Takes `object` (its name in CEL), an annotation's `key`, and a `pattern` for its value. */}}
{{- define "gitops-guard.isAnnotated" -}}
{{- $annotations := printf "%s.metadata.annotations" .object -}}
{{- $pattern := printf "^\\s*(%s)\\s*$" .pattern -}}
(has({{ $annotations }}) && {{ quote .key }} in {{ $annotations }} && {{ $annotations }}[{{ quote .key }}].matches({{ quote $pattern }}))
{{- end -}}

{{/* Whether the deleted object has the annotation `protect`, and annotations count. */}}
{{- define "gitops-guard.isMarked" -}}
{{- if include "gitops-guard.overridable" (dict "root" . "key" "objectMode") -}}
{{ include "gitops-guard.isAnnotated" (dict "object" "oldObject" "key" "gitops-guard.io/deletions" "pattern" "protect") }}
{{- else -}}
false
{{- end -}}
{{- end -}}

{{/* Whether the object is data whatever it holds: by its annotation, or by dataKinds. */}}
{{- define "gitops-guard.isDeclaredData" -}}
({{ include "gitops-guard.isMarked" . }}{{ with .Values.config.dataKinds }} || {{ include "gitops-guard.isKind" . }}{{ end }})
{{- end -}}

{{/* Whether the object holds data that no trash brings back. */}}
{{- define "gitops-guard.isIrreplaceable" -}}
{{- $lists := .Files.Get "files/kinds.yaml" | fromYaml -}}
({{ include "gitops-guard.isKind" $lists.irreplaceable }} || {{ include "gitops-guard.isCrossplanes" . }} || {{ include "gitops-guard.isDeclaredData" . }})
{{- end -}}

{{/* Whether the object alone shows that deleting it may lose data. An owner of claims does not show that. */}}
{{- define "gitops-guard.showsData" -}}
{{- $lists := .Files.Get "files/kinds.yaml" | fromYaml -}}
{{- $phase := "has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase" -}}
{{- $retention := "oldObject.spec.persistentVolumeClaimRetentionPolicy" -}}
{{- $orphans := "has(request.options.propagationPolicy) && request.options.propagationPolicy == \"Orphan\"" -}}

{{- $claim := printf "request.kind.kind == \"PersistentVolumeClaim\" && %s == \"Bound\"" $phase -}}
{{- $volumeInUse := printf "%s in [\"Bound\", \"Released\"] && !%s" $phase (include "gitops-guard.isRetained" "oldObject") -}}
{{- $volume := printf "request.kind.kind == \"PersistentVolume\" && (%s || (%s))" (include "gitops-guard.hasRecord" "oldObject") $volumeInUse -}}
{{- $core := printf "request.kind.kind == \"Namespace\" || (%s) || (%s)" $claim $volume -}}
{{- $apps := printf "request.kind.kind == \"StatefulSet\" && has(%s) && %s.whenDeleted == \"Delete\" && !(%s)" $retention $retention $orphans -}}
{{- $others := printf "request.kind.group == \"apiextensions.k8s.io\" || %s" (include "gitops-guard.isOperated" .) -}}

((request.kind.group == "" ? ({{ $core }}) : request.kind.group == "apps" ? ({{ $apps }}) : ({{ $others }})) || {{ include "gitops-guard.isDeclaredData" . }})
{{- end -}}

{{/* Takes a list of field managers, and says whether one of them is in the object's managedFields. */}}
{{- define "gitops-guard.wasWrittenBy" -}}
(has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(e, has(e.manager) && e.manager.{{ include "gitops-guard.matches" . }}))
{{- end -}}

{{/*
Takes the `root`, and `bindsEveryone`: CEL for whether this delete is refused to people whoever wrote the object. It
says whether the sender must wait for a replica, and follows src/rules/loss/deleter.rs.
*/}}
{{- define "gitops-guard.senderWaits" -}}
{{- $root := .root -}}
{{- $user := "request.userInfo.username" -}}
{{- $lists := $root.Files.Get "files/kinds.yaml" | fromYaml -}}
{{- $managers := include "gitops-guard.managers" $root | fromYaml -}}
{{- $isIrreplaceable := include "gitops-guard.isIrreplaceable" $root -}}
{{- $isHelmsData := printf "(%s && %s)" (include "gitops-guard.wasWrittenBy" (list "helm")) $isIrreplaceable -}}
{{- $isSynced := printf "(%s || %s)" (include "gitops-guard.wasWrittenBy" $managers.fieldManagers) $isHelmsData -}}
{{- $isControlPlane := printf "%s.exists(p, %s.startsWith(p))" (toJson $lists.controlPlanePrefixes) $user -}}

{{- $cascadeWaits := "false" -}}
{{- $controlPlaneWaits := printf "%s && %s" .bindsEveryone $isSynced -}}
{{- $otherWaits := "" -}}
{{- if eq (include "gitops-guard.appliesTo" $root) "synced" -}}
{{- $isStorage := include "gitops-guard.isKind" (list "PersistentVolumeClaim.core" "PersistentVolume.core") -}}
{{- $cascadeWaits = printf "!%s && %s && %s" $isStorage $isIrreplaceable $isSynced -}}
{{- $controlPlaneWaits = $isSynced -}}
{{- $otherWaits = $isSynced -}}
{{- else -}}
{{- /* Under `everyone` too, only those whom `gitops` counts wait for a guard that is down. */ -}}
{{- $otherWaits = printf "%s.startsWith(\"system:serviceaccount:\") ? %s : %s" $user $isSynced $isHelmsData -}}
{{- with $managers.presetFieldManagers }}{{ $otherWaits = printf "%s || %s" $otherWaits (include "gitops-guard.wasWrittenBy" .) }}{{ end -}}
{{- end -}}

{{- $isManager := include "gitops-guard.isManagerUser" $root | default "false" -}}
{{- $byEvidence := printf "%s ? (%s) : (%s || (%s))" $isControlPlane $controlPlaneWaits .bindsEveryone $otherWaits -}}
{{- $waits := printf "%s || (!%s && (%s))" $isManager (include "gitops-guard.isStorageDriversWork" .) $byEvidence -}}
({{ $user }} in {{ toJson $lists.cascadingUsers }} ? ({{ $cascadeWaits }}) : !({{ $user }} in {{ toJson $lists.neverRefusedUsers }}) && ({{ $waits }}))
{{- end -}}

{{/* Takes the `root` and an `object`. An object that says that it may go must not wait for a guard that is down. */}}
{{- define "gitops-guard.isLetGo" -}}
{{- $ways := list "false" -}}
{{- $insists := "false" -}}
{{- if include "gitops-guard.overridable" (dict "root" .root "key" "objectMode") -}}
{{- $allows := include "gitops-guard.isAnnotated" (dict "object" .object "key" "gitops-guard.io/deletions" "pattern" "allow|warn") -}}
{{- $isPassive := include "gitops-guard.isAnnotated" (dict "object" .object "key" "gitops-guard.io/mode" "pattern" "audit|off") -}}
{{- $ways = list $allows $isPassive -}}
{{- $insists = include "gitops-guard.isAnnotated" (dict "object" .object "key" "gitops-guard.io/deletions" "pattern" "protect") -}}
{{- end -}}
{{- if include "gitops-guard.overridable" (dict "root" .root "key" "optIns") -}}
{{- $recreates := include "gitops-guard.isAnnotated" (dict "object" .object "key" "gitops-guard.io/allow-recreate" "pattern" "true") -}}
{{- $ways = append $ways (printf "(%s && !%s)" $recreates $insists) -}}
{{- end -}}
({{ join " || " $ways }})
{{- end -}}

{{/* A second delete can do more than the first only by taking back its orphaning. */}}
{{- define "gitops-guard.isFirstDelete" -}}
(!has(oldObject.metadata.deletionTimestamp) || (has(oldObject.metadata.finalizers) && "orphan" in oldObject.metadata.finalizers))
{{- end -}}

{{/*
The condition of protect.gitops-guard.io. It is one expression, because the API server evaluates every condition of an
entry, while `&&` stops at the first false.
*/}}
{{- define "gitops-guard.mayLoseData" -}}
{{- $hasController := "(has(oldObject.metadata.ownerReferences) && oldObject.metadata.ownerReferences.exists(o, has(o.controller) && o.controller))" -}}
{{- $isMarkedOnPurpose := printf "(%s && !%s)" (include "gitops-guard.isMarked" .) $hasController -}}
{{- $delete := list
  "oldObject != null"
  (include "gitops-guard.showsData" .)
  (include "gitops-guard.senderWaits" (dict "root" . "bindsEveryone" $isMarkedOnPurpose))
  (printf "!%s" (include "gitops-guard.isLetGo" (dict "root" . "object" "oldObject")))
  (include "gitops-guard.isFirstDelete" .)
-}}
{{- $update := list
  (include "gitops-guard.updateDestroysVolume" .)
  (printf "(%s || %s)" (include "gitops-guard.hasManagersName" .) (include "gitops-guard.senderWaits" (dict "root" . "bindsEveryone" "false")))
  (printf "!%s" (include "gitops-guard.isLetGo" (dict "root" . "object" "object")))
-}}
(request.operation == "DELETE" ? {{ join " && " $delete }} : {{ join " && " $update }})
{{- with include "gitops-guard.isExcluded" . }} && !({{ . }}){{ end }}
{{- end -}}

{{/* The condition of volumes.gitops-guard.io: a delete or a GitOps write that would get a volume past the trash. */}}
{{- define "gitops-guard.bypassesTrash" -}}
{{- $delete := "false" -}}
{{- if has (include "gitops-guard.deletionsMode" .) (list "protect" "warn") -}}
{{- $isBound := "has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase == \"Bound\"" -}}
{{- $delete = join " && " (list
  (printf "(%s ? %s : %s)" (include "gitops-guard.isRetained" "oldObject") (include "gitops-guard.hasRecord" "oldObject") $isBound)
  (include "gitops-guard.isCoveredByTrash" .)
  (include "gitops-guard.senderWaits" (dict "root" . "bindsEveryone" "true"))
  (printf "!%s" (include "gitops-guard.isLetGo" (dict "root" . "object" "oldObject")))
  (include "gitops-guard.isFirstDelete" .)
) -}}
{{- end -}}
{{- $endsRetain := printf "%s && %s && %s" (include "gitops-guard.isReleased" "oldObject") (include "gitops-guard.updateDestroysVolume" .) (include "gitops-guard.isCoveredByTrash" .) -}}
{{- $update := printf "((%s) || (%s)) && (%s)" (include "gitops-guard.takesFromTrash" .) $endsRetain (include "gitops-guard.isManager" .) -}}
request.operation == "DELETE" ? {{ $delete }} : {{ $update }}
{{- end -}}
