apiVersion: v2
name: gitops-guard
description: Keeps Flux, Argo CD and Helm from getting stuck, and from deleting your data
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gitops, admission, flux, argocd]
annotations:
  artifacthub.io/license: Apache-2.0
