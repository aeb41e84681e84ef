{{- define "gitops-guard.registration" -}}
name: {{ include "gitops-guard.webhookName" . }}
labels:
  {{- include "gitops-guard.labels" . | nindent 2 }}
annotations:
  # AKS would otherwise rewrite the selectors, which GitOps tools see as drift.
  admissions.enforcer/disabled: "true"
  gitops-guard.io/ca-secret: {{ .Release.Namespace }}/{{ include "gitops-guard.secretName" . }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "gitops-guard.fullname" . }}
  {{- end }}
{{- end -}}

{{/* Takes the root, a path, operations on all kinds, rules for single core kinds, and more requirements on namespaces. */}}
{{- define "gitops-guard.entry" -}}
{{- $root := .root -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "gitops-guard.fullname" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    port: {{ $root.Values.service.port }}
    path: {{ .path }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list $root.Release.Namespace "kube-system" "kube-node-lease") $root.Values.webhook.excludeNamespaces | uniq | toJson }}
    {{- range .namespaces }}
    - {{ toJson . }}
    {{- end }}
rules:
  {{- with .operations }}
  - {operations: {{ toJson . }}, apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
  {{- end }}
  {{- range $operation, $resources := .core }}
  - {operations: [{{ $operation }}], apiGroups: [""], apiVersions: [v1], resources: {{ toJson $resources }}}
  {{- end }}
{{- end -}}

{{/* Ends with the match conditions, so that each webhook can add its own. */}}
{{- define "gitops-guard.writes" -}}
{{ include "gitops-guard.entry" (dict "root" .root "path" .path "operations" (list "CREATE" "UPDATE")) }}
matchConditions:
  - name: not-a-lease-or-event
    expression: '!(request.resource.group + "/" + request.resource.resource in ["coordination.k8s.io/leases", "/events", "events.k8s.io/events"])'
  - name: from-a-gitops-manager
    expression: {{ include "gitops-guard.isConcerned" .root | quote }}
  {{- with include "gitops-guard.isExcluded" .root }}
  - name: not-excluded
    expression: {{ printf "!(%s)" . | quote }}
  {{- end }}
  {{- if eq .root.Values.webhook.failurePolicy "Fail" }}
  # The tool that manages the guard must be able to upgrade it while it is down. All else of it is in its namespace.
  - name: not-its-own-role
    expression: {{ printf "!(request.kind.group == \"rbac.authorization.k8s.io\" && has(request.name) && request.name == %q)" (include "gitops-guard.fullname" .root) | quote }}
  {{- end }}
  {{- if eq .path "/mutate" }}
  # Most GitOps traffic is a dry run that changes nothing, and in that the guard has nothing to find.
  - name: changes-something
    expression: request.operation == "CREATE" || object != oldObject
  {{- end }}
{{- end -}}

{{/* Takes the root, a share of the deletes, requirements on namespaces, and whether to skip cluster-scoped objects. */}}
{{- define "gitops-guard.deletes" -}}
failurePolicy: {{ ternary "Fail" "Ignore" (eq .share "critical") }}
{{ include "gitops-guard.entry" (dict "root" .root "path" "/validate" "operations" (list "DELETE") "core" (dict "UPDATE" (list "persistentvolumes")) "namespaces" .namespaces) }}
matchConditions:
  - name: may-lose-data
    expression: {{ include "gitops-guard.deleteMatters" . | quote }}
  {{- if .labelledOnly }}
  # A cluster-scoped object passes every namespace selector, and goes to the entries for namespaces with no label.
  - name: in-a-namespace
    expression: has(request.namespace)
  {{- end }}
{{- end -}}

{{- $webhook := .Values.webhook }}
{{- $dataFailurePolicy := $webhook.dataFailurePolicy | default $webhook.failurePolicy -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "gitops-guard.registration" . | nindent 2 }}
webhooks:
  - name: mutate.gitops-guard.io
    failurePolicy: {{ $webhook.failurePolicy }}
    {{- include "gitops-guard.writes" (dict "root" . "path" "/mutate") | nindent 4 }}
  {{- /* The API server converts both objects again for each entry's conditions, so a second one must earn its cost. */}}
  {{- if ne $dataFailurePolicy $webhook.failurePolicy }}
      - name: holds-no-data
        expression: {{ printf "!%s" (include "gitops-guard.holdsData" .) | quote }}
  - name: data.gitops-guard.io
    failurePolicy: {{ $dataFailurePolicy }}
    {{- include "gitops-guard.writes" (dict "root" . "path" "/mutate") | nindent 4 }}
      - name: holds-data
        expression: {{ include "gitops-guard.holdsData" . | quote }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "gitops-guard.registration" . | nindent 2 }}
  {{- /* For doctor, to see whether the conditions and the policy were made from the same values. */}}
    gitops-guard.io/deletions-mode: {{ include "gitops-guard.deletionsMode" . | quote }}
    gitops-guard.io/deletions-apply-to: {{ include "gitops-guard.appliesTo" . | quote }}
  {{- if include "gitops-guard.keepsOnPrune" . }}
    # A commit that prunes the guard along with the applications then finds their deletes failing closed.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    helm.sh/resource-policy: keep
  {{- end }}
webhooks:
  - name: validate.gitops-guard.io
    failurePolicy: {{ $webhook.failurePolicy }}
    {{- include "gitops-guard.writes" (dict "root" . "path" "/validate") | nindent 4 }}
      - name: may-be-refused
        expression: {{ include "gitops-guard.mayBeRefused" . | quote }}
  {{- /* Each delete goes to one entry at most. Selectors part the protected namespaces from the others. */}}
  {{- $mode := include "gitops-guard.deletionsMode" . }}
  {{- $protects := eq $mode "protect" }}
  {{- $labelsCount := include "gitops-guard.overridable" (dict "root" . "key" "namespaceMode") }}
  {{- $protectsByLabel := and $labelsCount (has $mode (list "warn" "allow")) }}
  {{- $failsClosed := ternary (ne $webhook.dataFailurePolicy "Ignore") (and $protectsByLabel (eq $dataFailurePolicy "Fail")) $protects }}
  {{- $exception := dict "key" "gitops-guard.io/deletions" "values" (ternary (list "warn" "allow") (list "protect") $protects) }}
  {{- $protected := merge (dict "operator" (ternary "NotIn" "In" $protects)) $exception }}
  {{- $unprotected := merge (dict "operator" (ternary "In" "NotIn" $protects)) $exception }}
  {{- $passive := dict "key" "gitops-guard.io/mode" "values" (list "audit" "off") }}
  {{- if $failsClosed }}
  {{- $namespaces := empty $labelsCount | ternary list (list $protected (merge (dict "operator" "NotIn") $passive)) }}
  {{- range $name, $share := dict "protect" "critical" "other-deletes" "rest" }}
  - name: {{ $name }}.gitops-guard.io
    {{- include "gitops-guard.deletes" (dict "root" $ "share" $share "namespaces" $namespaces "labelledOnly" (not $protects)) | nindent 4 }}
  {{- end }}
  {{- if $labelsCount }}
  - name: audited-deletes.gitops-guard.io
    {{- include "gitops-guard.deletes" (dict "root" . "share" "all" "namespaces" (list $protected (merge (dict "operator" "In") $passive)) "labelledOnly" true) | nindent 4 }}
  - name: deletes.gitops-guard.io
    {{- include "gitops-guard.deletes" (dict "root" . "share" "all" "namespaces" (list $unprotected) "labelledOnly" $protects) | nindent 4 }}
  {{- end }}
  {{- else }}
  - name: deletes.gitops-guard.io
    {{- include "gitops-guard.deletes" (dict "root" . "share" "all") | nindent 4 }}
  {{- end }}
  {{- if include "gitops-guard.hasTrash" . }}
  # While this fails, a volume whose claim is gone stays Bound. That holds up no sync, claim or namespace.
  - name: trash.gitops-guard.io
    failurePolicy: Fail
    {{- include "gitops-guard.entry" (dict "root" . "path" "/validate" "core" (dict "UPDATE" (list "persistentvolumes" "persistentvolumes/status"))) | nindent 4 }}
    matchConditions:
      - name: enters-or-leaves-the-trash
        expression: {{ printf "has(request.subResource) && request.subResource == \"status\" ? %s : %s" (include "gitops-guard.releasesVolume" .) (include "gitops-guard.takesFromTrash" .) | quote }}
  - name: new-claims.gitops-guard.io
    failurePolicy: Ignore
    {{- include "gitops-guard.entry" (dict "root" . "path" "/validate" "core" (dict "CREATE" (list "persistentvolumeclaims"))) | nindent 4 }}
  {{- end }}
