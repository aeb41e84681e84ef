apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
data:
  config.yaml: |-
    {{- include "gitops-guard.config" . | nindent 4 }}
