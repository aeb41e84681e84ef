apiVersion: v2
name: gitops-guard
description: An admission webhook that cures the resourceVersion and immutable-field failures of Flux, Argo CD and Helm
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gitops, admission, flux, argocd]
annotations:
  artifacthub.io/license: Apache-2.0
