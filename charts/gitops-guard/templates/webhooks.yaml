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
    {{- with .path }}
    path: {{ . }}
    {{- end }}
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

{{- $webhook := .Values.webhook }}
{{- $dataFailurePolicy := $webhook.dataFailurePolicy | default $webhook.failurePolicy }}

{{- /* Deletes fail closed in every namespace without a laxer label, or else only in those labelled `protect`. */}}
{{- $deletionsMode := include "gitops-guard.deletionsMode" . }}
{{- $labelsCount := include "gitops-guard.overridable" (dict "root" . "key" "namespaceMode") }}
{{- $isActive := dict "key" "gitops-guard.io/mode" "operator" "NotIn" "values" (list "audit" "off") }}
{{- $protectedNamespaces := list }}
{{- $protectCondition := "" }}
{{- if and (eq $deletionsMode "protect") (ne $webhook.dataFailurePolicy "Ignore") }}
{{- $protectCondition = include "gitops-guard.mayLoseData" . }}
{{- if $labelsCount }}
{{- $protectedNamespaces = list (dict "key" "gitops-guard.io/deletions" "operator" "NotIn" "values" (list "warn" "allow")) $isActive }}
{{- end }}
{{- else if and (has $deletionsMode (list "warn" "allow")) $labelsCount (eq $dataFailurePolicy "Fail") }}
{{- /* A cluster-scoped object passes every namespace selector, and no label protects it. */}}
{{- $protectCondition = printf "has(request.namespace) && %s" (include "gitops-guard.mayLoseData" .) }}
{{- $protectedNamespaces = list (dict "key" "gitops-guard.io/deletions" "operator" "In" "values" (list "protect")) $isActive }}
{{- end }}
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
    # `doctor` cannot evaluate CEL. These two let it see whether the conditions still fit the policy.
    gitops-guard.io/made-for: {{ pick (include "gitops-guard.config" . | fromYaml) "mode" "rules" "deletions" "dataKinds" "exclude" "managers" "overrides" | toJson | quote }}
    gitops-guard.io/protect-conditions: {{ empty $protectCondition | ternary "none" (sha256sum $protectCondition) | quote }}
  {{- with .Values.certificates.clientCAConfigMap }}
    gitops-guard.io/client-ca: {{ quote . }}
  {{- end }}
  {{- with include "gitops-guard.secretsIn" . }}
    # The commands find the copies of deleted Secrets by this, also after an uninstall.
    gitops-guard.io/secrets-in: {{ quote . }}
  {{- end }}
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
  # The engine alone judges a delete, so this entry is sent every one, but for kinds that come and go all the time.
  - name: deletes.gitops-guard.io
    failurePolicy: Ignore
    {{- $volumeUpdates := dict "UPDATE" (list "persistentvolumes") }}
    {{- include "gitops-guard.entry" (dict "root" . "path" "/validate" "operations" (list "DELETE") "core" $volumeUpdates) | nindent 4 }}
    matchConditions:
      - name: not-short-lived
        {{- $isShortLived := include "gitops-guard.isKind" (.Files.Get "files/kinds.yaml" | fromYaml).shortLived }}
        expression: {{ printf "!%s || %s" $isShortLived (include "gitops-guard.isDeclaredData" .) | quote }}
  {{- with $protectCondition }}
  # These deletes must not pass while no replica answers. /protect gives the same verdict, and reports nothing twice.
  - name: protect.gitops-guard.io
    failurePolicy: Fail
    {{- include "gitops-guard.entry" (dict "root" $ "path" "/protect" "operations" (list "DELETE") "core" $volumeUpdates "namespaces" $protectedNamespaces) | nindent 4 }}
    matchConditions:
      - name: may-lose-data
        expression: {{ quote . }}
  {{- end }}
  {{- if include "gitops-guard.hasTrash" . }}
  # While this fails, a volume whose claim is gone stays Bound. That holds up no sync, claim or namespace.
  - name: trash.gitops-guard.io
    failurePolicy: Fail
    {{- include "gitops-guard.entry" (dict "root" . "path" "/validate" "core" (dict "UPDATE" (list "persistentvolumes/status"))) | nindent 4 }}
    matchConditions:
      - name: enters-the-trash
        expression: {{ include "gitops-guard.releasesVolume" . | quote }}
  - name: volumes.gitops-guard.io
    failurePolicy: Fail
    {{- include "gitops-guard.entry" (dict "root" . "path" "/protect" "core" (dict "UPDATE" (list "persistentvolumes") "DELETE" (list "persistentvolumes"))) | nindent 4 }}
    matchConditions:
      - name: bypasses-the-trash
        expression: {{ include "gitops-guard.bypassesTrash" . | quote }}
  - name: new-claims.gitops-guard.io
    failurePolicy: Ignore
    {{- include "gitops-guard.entry" (dict "root" . "path" "/validate" "core" (dict "CREATE" (list "persistentvolumeclaims"))) | nindent 4 }}
  {{- end }}
  {{- if include "gitops-guard.secretsIn" . }}
  # The trash copies the Secrets that are sent here. The guard gives this entry an unguessable path, as it gives it the
  # caBundle, so that nobody else can send it one. A path in the chart would be set back by every sync.
  - name: secrets.gitops-guard.io
    failurePolicy: Ignore
    {{- include "gitops-guard.entry" (dict "root" . "core" (dict "DELETE" (list "secrets"))) | nindent 4 }}
  {{- end }}
