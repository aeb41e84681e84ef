{{- $name := include "gitops-guard.fullname" . }}
{{- $certificates := .Values.certificates }}
{{- $selfManaged := eq $certificates.mode "self-managed" }}
{{- $injects := or $selfManaged (and (eq $certificates.mode "files") $certificates.files.injectCA) }}
{{- $secretsIn := include "gitops-guard.secretsIn" . }}
{{- $setsPath := and $secretsIn (not $certificates.clientCAConfigMap) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "gitops-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "gitops-guard.webhookName" . }}]
    verbs: [get{{ if $injects }}, patch{{ end }}]
  {{- if and $setsPath (not $injects) }}
  # To set the path at which it is told of deleted Secrets.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "gitops-guard.webhookName" . }}]
    verbs: [patch]
  {{- end }}
  # To know whether another mutator may run again after the guard.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies]
    verbs: [list, watch]
  # To know which deletes lose data.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  {{- if include "gitops-guard.hasTrash" . }}
  # To retain a volume, to give its policy back, and to remove one whose folder another volume has.
  # volume-policy.yaml narrows this.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, patch, delete]
  {{- end }}
  # To know the API server's feature gates, which only its metrics show.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  {{- if .Values.events }}
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "gitops-guard.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
{{- if $selfManaged }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "gitops-guard.secretName" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}
{{- with $secretsIn }}
---
# To keep the copies of deleted Secrets. The guard has no right to the Secrets of any other namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-trash
  namespace: {{ quote . }}
  labels:
    {{- include "gitops-guard.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-trash
  namespace: {{ quote . }}
  labels:
    {{- include "gitops-guard.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-trash}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
