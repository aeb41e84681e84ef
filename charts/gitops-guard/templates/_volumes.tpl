{{/* CEL about a PersistentVolume. It follows src/rules/storage and src/rules/trash. */}}

{{/* The next four take the name of the volume in CEL, which is `object` or `oldObject`. */}}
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

{{/* Whether one of these keys of the claimRef changes. Both objects must have a claimRef. */}}
{{- define "gitops-guard.changesClaimKeys" -}}
{{ toJson . }}.exists(k, (k in object.spec.claimRef ? object.spec.claimRef[k] : "") != (k in oldObject.spec.claimRef ? oldObject.spec.claimRef[k] : ""))
{{- end -}}

{{- define "gitops-guard.changesClaim" -}}
{{ include "gitops-guard.changesClaimKeys" (list "namespace" "name" "uid") }}
{{- end -}}

{{/* The guard's commands must work while no replica runs. */}}
{{- define "gitops-guard.isOwnWrite" -}}
(has(request.options.fieldManager) && request.options.fieldManager == "gitops-guard")
{{- end -}}

{{/* A provisioner's delete of a volume whose disk is gone, or a populator's rebind. An update must have both claimRefs. */}}
{{- define "gitops-guard.isStorageDriversWork" -}}
{{- $isReleased := include "gitops-guard.isReleased" "oldObject" -}}
{{- $delete := printf "%s && !%s" $isReleased (include "gitops-guard.isRetained" "oldObject") -}}
{{- $namesAnother := include "gitops-guard.changesClaimKeys" (list "namespace" "name") -}}
{{- $update := printf "!%s && object.spec.claimRef.uid != oldObject.spec.claimRef.uid && %s" $isReleased $namesAnother -}}
(request.kind.group == "" && request.kind.kind == "PersistentVolume" && (request.operation == "DELETE" ? {{ $delete }} : {{ $update }}))
{{- end -}}

{{/* An update that ends Retain on a released volume, or that takes a bound volume from its claim. */}}
{{- define "gitops-guard.updateDestroysVolume" -}}
{{- join " && " (list
  (printf "!%s" (include "gitops-guard.isRetained" "object"))
  (printf "!%s" (include "gitops-guard.isOwnWrite" .))
  (include "gitops-guard.hasClaim" "oldObject")
  (include "gitops-guard.hasClaim" "object")
  (printf "(%s ? %s : %s)" (include "gitops-guard.isReleased" "oldObject") (include "gitops-guard.isRetained" "oldObject") (include "gitops-guard.changesClaim" .))
) -}}
{{- end -}}

{{/* Whether the volume has a claim, and neither `trash.except` nor `exclude` leaves it out. */}}
{{- define "gitops-guard.isCoveredByTrash" -}}
{{- $config := include "gitops-guard.config" . | fromYaml -}}
{{- $except := $config.trash.except | default dict -}}
{{- $exclude := $config.exclude | default dict -}}
{{- $terms := list (include "gitops-guard.hasClaim" "oldObject") -}}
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

{{/* The binder's release of a volume that the trash takes. */}}
{{- define "gitops-guard.releasesVolume" -}}
{{- join " && " (list
  (include "gitops-guard.isReleased" "object")
  (printf "!%s" (include "gitops-guard.isReleased" "oldObject"))
  (printf "!%s" (include "gitops-guard.isRetained" "oldObject"))
  "!has(oldObject.metadata.deletionTimestamp)"
  (include "gitops-guard.isCoveredByTrash" .)
) -}}
{{- end -}}

{{/* An update that would take a volume out of the trash. A GitOps tool's gets this far only if the mutating call failed. */}}
{{- define "gitops-guard.takesFromTrash" -}}
{{- $wasKept := list (include "gitops-guard.hasRecord" "oldObject") (include "gitops-guard.isRetained" "oldObject") (include "gitops-guard.hasClaim" "oldObject") -}}
{{- $staysKept := list (include "gitops-guard.hasRecord" "object") (include "gitops-guard.isRetained" "object") (include "gitops-guard.hasClaim" "object") -}}
{{ join " && " $wasKept }} && !({{ join " && " $staysKept }} && !{{ include "gitops-guard.changesClaim" . }}) && !{{ include "gitops-guard.isOwnWrite" . }}
{{- end -}}
