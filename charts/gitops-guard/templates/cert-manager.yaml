{{- if eq .Values.certificates.mode "cert-manager" }}
{{- $name := include "gitops-guard.fullname" . }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" $name -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-root, namespace: {{ .Release.Namespace | quote }}}
spec:
  selfSigned: {}
---
# The CA keeps its key when it is renewed, so the caBundle trusts both the old and the new serving certificate.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-root, namespace: {{ .Release.Namespace | quote }}}
spec:
  isCA: true
  commonName: gitops-guard CA
  duration: 43800h
  secretName: {{ $name }}-root
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-root}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
spec:
  dnsNames: [{{ include "gitops-guard.host" . }}]
  secretName: {{ include "gitops-guard.secretName" . }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
