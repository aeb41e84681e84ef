{{- if and (include "gitops-guard.hasTrash" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
{{- $name := include "gitops-guard.fullname" . -}}
# RBAC can only grant the patch or the delete of any volume. This narrows that to what the trash does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-volumes
  labels:
    {{- include "gitops-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes]}
  matchConditions:
    - name: from-the-guard
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: metadata
      expression: '[dyn(oldObject.metadata), dyn(object.metadata)]'
    - name: annotations
      expression: 'variables.metadata.map(m, has(m.annotations) ? m.annotations : dyn({}))'
    - name: parts
      expression: >-
        [
          [dyn(oldObject.spec), dyn(object.spec), dyn(["persistentVolumeReclaimPolicy"])],
          [variables.metadata[0], variables.metadata[1], dyn(["annotations", "managedFields", "resourceVersion"])],
          [variables.annotations[0], variables.annotations[1], dyn(["gitops-guard.io/trash", "gitops-guard.io/superseded"])]
        ]
  validations:
    - message: gitops-guard may change only a volume's reclaim policy and its own annotations
      expression: >-
        request.operation == "DELETE" || variables.parts.all(p,
          p[0].all(k, k in p[2] || (k in p[1] && p[0][k] == p[1][k])) && p[1].all(k, k in p[2] || k in p[0]))
    - message: gitops-guard may only retain a volume, or take a released one out of the trash
      expression: >-
        request.operation == "DELETE" || ({{ include "gitops-guard.isRetained" "oldObject" }}
        ? {{ include "gitops-guard.hasRecord" "oldObject" }} && {{ include "gitops-guard.isReleased" "oldObject" }}
          && !{{ include "gitops-guard.hasRecord" "object" }}
        : {{ include "gitops-guard.isRetained" "object" }} && {{ include "gitops-guard.hasRecord" "object" }})
    - message: gitops-guard may delete only a released, retained volume that it has marked as superseded
      expression: >-
        request.operation != "DELETE" || ({{ include "gitops-guard.isRetained" "oldObject" }}
          && {{ include "gitops-guard.isReleased" "oldObject" }}
          && has(oldObject.metadata.annotations) && "gitops-guard.io/superseded" in oldObject.metadata.annotations)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-volumes
  labels:
    {{- include "gitops-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-volumes
  validationActions: [Deny]
{{- end }}
