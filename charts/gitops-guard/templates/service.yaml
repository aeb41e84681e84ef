apiVersion: v1
kind: Service
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "gitops-guard.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook, appProtocol: https}
    - {name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics}
