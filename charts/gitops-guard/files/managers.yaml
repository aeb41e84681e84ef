# Generated from src/policy/managers.rs by scripts/generate.
flux:
  fieldManagers: ["kustomize-controller", "helm-controller", "flux-operator"]
  serviceAccounts: ["kustomize-controller", "helm-controller", "flux-operator", "flux"]
argocd:
  fieldManagers: ["argocd-controller"]
  serviceAccounts: ["*argocd-application-controller", "argocd-manager"]
fleet:
  fieldManagers: ["fleetagent"]
  serviceAccounts: ["fleet-agent"]
config-sync:
  fieldManagers: ["configsync.gke.io"]
  serviceAccounts: ["root-reconciler*", "ns-reconciler-*"]
kapp:
  fieldManagers: ["kapp-controller", "kapp"]
  serviceAccounts: ["kapp-controller", "kapp-controller-sa"]
shell-operator:
  fieldManagers: ["shell-operator"]
  serviceAccounts: ["shell-operator"]
helm:
  fieldManagers: ["helm"]
  serviceAccounts: []
kubectl:
  fieldManagers: ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace"]
  serviceAccounts: []
gitops-guard:
  fieldManagers: ["gitops-guard-doctor"]
  serviceAccounts: []
