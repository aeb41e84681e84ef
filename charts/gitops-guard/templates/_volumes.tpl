{{/* CEL about a PersistentVolume. It mirrors src/rules/data/volume.rs and src/rules/data/trash. */}}

{{/* These four take `object` or `oldObject`. */}}
{{- define "gitops-guard.isRetained" -}}
({{ . }}.spec.persistentVolumeReclaimPolicy == "Retain")
{{- end -}}

{{- define "gitops-guard.isReleased" -}}
(has({{ . }}.status) && has({{ . }}.status.phase) && {{ . }}.status.phase in ["Released", "Failed"])
{{- end -}}

{{- define "gitops-guard.hasClaim" -}}
(has({{ . }}.spec.claimRef) && has({{ . }}.spec.claimRef.uid))
{{- end -}}

{{- define "gitops-guard.hasRecord" -}}
(has({{ . }}.metadata.annotations) && "gitops-guard.io/trash" in {{ . }}.metadata.annotations)
{{- end -}}

{{/* Both objects must have a claimRef. */}}
{{- define "gitops-guard.changesClaim" -}}
["namespace", "name", "uid"].exists(k, (k in object.spec.claimRef ? object.spec.claimRef[k] : "") != (k in oldObject.spec.claimRef ? oldObject.spec.claimRef[k] : ""))
{{- end -}}

{{/* The guard's commands need no running guard. */}}
{{- define "gitops-guard.isOwnWrite" -}}
(has(request.options.fieldManager) && request.options.fieldManager == "gitops-guard")
{{- end -}}

{{/* The binder's release of a volume that the trash takes. */}}
{{- define "gitops-guard.releasesVolume" -}}
{{- $config := include "gitops-guard.config" . | fromYaml -}}
{{- $except := $config.trash.except | default dict -}}
{{- $exclude := $config.exclude | default dict -}}
{{- $terms := list (include "gitops-guard.isReleased" "object") -}}
{{- range list "isReleased" "isRetained" }}{{ $terms = append $terms (printf "!%s" (include (print "gitops-guard." .) "oldObject")) }}{{ end -}}
{{- $terms = concat $terms (list (include "gitops-guard.hasClaim" "oldObject") "!has(oldObject.metadata.deletionTimestamp)") -}}
{{- with $except.storageClasses -}}
{{- $terms = append $terms (printf "!(has(oldObject.spec.storageClassName) && oldObject.spec.storageClassName.%s)" (include "gitops-guard.matches" .)) -}}
{{- end -}}
{{- with concat ($except.namespaces | default list) ($exclude.namespaces | default list) -}}
{{- $terms = append $terms (printf "!(\"namespace\" in oldObject.spec.claimRef && oldObject.spec.claimRef[\"namespace\"].%s)" (include "gitops-guard.matches" .)) -}}
{{- end -}}
{{- with $exclude.kinds -}}
{{- $terms = append $terms (printf "![\"PersistentVolume/core\", \"PersistentVolumeClaim/core\"].exists(k, k.%s)" (include "gitops-guard.matchesKinds" .)) -}}
{{- end -}}
{{ join " && " $terms }}
{{- end -}}

{{/* A GitOps write that would take a volume out of the trash. It gets this far only if the mutating call failed. */}}
{{- define "gitops-guard.takesFromTrash" -}}
{{ include "gitops-guard.hasRecord" "oldObject" }} && {{ include "gitops-guard.isRetained" "oldObject" }} && {{ include "gitops-guard.hasClaim" "oldObject" }}
{{- printf " && !(%s && %s" (include "gitops-guard.hasRecord" "object") (include "gitops-guard.isRetained" "object") }}
{{- printf " && %s && !%s)" (include "gitops-guard.hasClaim" "object") (include "gitops-guard.changesClaim" .) }}
{{- printf " && !%s && (%s)" (include "gitops-guard.isOwnWrite" .) (include "gitops-guard.isManager" .) }}
{{- end -}}
