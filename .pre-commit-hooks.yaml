- id: gitops-guard-check
  name: gitops-guard check
  description: Finds fields in Kubernetes manifests that only the API server should set. Add args [--fix] to remove them.
  entry: gitops-guard check
  language: rust
  files: (?i)\.(ya?ml|json)$
