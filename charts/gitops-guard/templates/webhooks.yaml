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

{{/* Ends with the match conditions, so that each webhook can add its own. */}}
{{- define "gitops-guard.webhook" -}}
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
rules:
  {{- range $group, $resources := .resources }}
  - operations: [CREATE, UPDATE]
    apiGroups: [{{ $group | quote }}]
    apiVersions: ["*"]
    resources: {{ toJson $resources }}
  {{- end }}
matchConditions:
  - name: not-a-lease-or-event
    expression: '!(request.resource.group + "/" + request.resource.resource in ["coordination.k8s.io/leases", "/events", "events.k8s.io/events"])'
  - name: from-a-gitops-manager
    expression: {{ include "gitops-guard.isConcerned" $root | quote }}
  {{- if eq .path "/mutate" }}
  # Most GitOps traffic is a dry run that changes nothing, and in that the guard has nothing to find.
  - name: changes-something
    expression: request.operation == "CREATE" || object != oldObject
  {{- end }}
{{- end -}}

{{- $everything := dict "*" (list "*") }}
{{- $data := dict "" (list "persistentvolumeclaims" "persistentvolumes") "apiextensions.k8s.io" (list "customresourcedefinitions") "apps" (list "statefulsets") }}
{{- if .Values.config.dataKinds }}{{ $data = $everything }}{{ end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "gitops-guard.registration" . | nindent 2 }}
webhooks:
  - name: mutate.gitops-guard.io
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    {{- include "gitops-guard.webhook" (dict "root" . "path" "/mutate" "resources" $everything) | nindent 4 }}
  {{- /* The API server converts both objects again for each entry's conditions, so a second one must earn its cost. */}}
  {{- if ne .Values.webhook.dataFailurePolicy .Values.webhook.failurePolicy }}
      - name: holds-no-data
        expression: {{ printf "!%s" (include "gitops-guard.holdsData" .) | quote }}
  - name: data.gitops-guard.io
    failurePolicy: {{ .Values.webhook.dataFailurePolicy }}
    {{- include "gitops-guard.webhook" (dict "root" . "path" "/mutate" "resources" $data) | nindent 4 }}
      - name: holds-data
        expression: {{ include "gitops-guard.holdsData" . | quote }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "gitops-guard.registration" . | nindent 2 }}
webhooks:
  - name: validate.gitops-guard.io
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    {{- include "gitops-guard.webhook" (dict "root" . "path" "/validate" "resources" $everything) | nindent 4 }}
      - name: may-be-refused
        expression: {{ include "gitops-guard.mayBeRefused" . | quote }}
