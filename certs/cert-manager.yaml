# For an installation without the chart. Mount the Secret, pass its tls.crt and tls.key as --tls-cert and --tls-key,
# and annotate both webhook configurations with
#
#   cert-manager.io/inject-ca-from: gitops-guard/gitops-guard
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: gitops-guard
  namespace: gitops-guard
spec:
  secretName: gitops-guard-tls
  dnsNames: [gitops-guard.gitops-guard.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  # Use an issuer with a lasting CA. A self-signed one changes the caBundle at each renewal, before the pods reload.
  issuerRef: {kind: ClusterIssuer, name: internal-ca}
