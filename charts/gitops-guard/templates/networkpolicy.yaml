{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gitops-guard.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "webhook" .Values.networkPolicy.webhookFrom "metrics" .Values.networkPolicy.metricsFrom }}
    - ports: [{port: {{ $port }}}]
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
