name: comment-in-a-cluster-folder
story: Both clusters lose the PVC, and the comment is in staging's folder.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/base/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/base/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/base/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/production/kustomization.yaml: |
    resources: [../base]
new:
  apps/base/db.yaml: null
  apps/base/kustomization.yaml: |
    resources: [cm.yaml]
  clusters/staging/apps.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*clusters/production
- only test data
---
name: comment-in-an-overlay
story: The overlay is outside the cluster's folder, but only staging builds it.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/base/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/base/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/base/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/production/kustomization.yaml: |
    resources: [../base]
new:
  apps/base/db.yaml: null
  apps/base/kustomization.yaml: |
    resources: [cm.yaml]
  apps/staging/kustomization.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    resources: [../base]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*clusters/production
---
name: comment-in-the-shared-base
story: A file that both clusters build answers for both.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/base/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/base/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/base/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/production/kustomization.yaml: |
    resources: [../base]
new:
  apps/base/db.yaml: null
  apps/base/kustomization.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    resources: [cm.yaml]
args: . --git-base base --render --offline
exit: 0
says:
- clusters/production
- clusters/staging
saysNot:
- Revert this
---
name: comment-in-a-file-of-no-cluster
story: A file that nothing syncs answers for every cluster.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/base/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/base/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/base/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/production/kustomization.yaml: |
    resources: [../base]
new:
  apps/base/db.yaml: null
  apps/base/kustomization.yaml: |
    resources: [cm.yaml]
  deletions.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
args: . --git-base base --render --offline
exit: 0
says:
- only test data
---
name: comment-in-an-overlay-with-no-tool
story: Nothing names the clusters, and each overlay loses the PVC.
old:
  apps/base/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/base/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/base/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/production/kustomization.yaml: |
    resources: [../base]
new:
  apps/base/db.yaml: null
  apps/base/kustomization.yaml: |
    resources: [cm.yaml]
  apps/staging/kustomization.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    resources: [../base]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*apps/production
---
name: comment-for-the-wrong-cluster
story: Only production loses the PVC.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  apps/production/db.yaml: null
  apps/staging/cm.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
- 'accepts nothing: .* only in a cluster that'
---
name: comment-is-repeated-for-production
story: Staging's comment was merged earlier, and the same words are now added for production.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  apps/production/db.yaml: null
  apps/production/cm.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
args: . --git-base base --render --offline
exit: 0
says:
- only test data
---
name: comment-on-the-application-of-a-remote-cluster
story: Argo CD runs in production, and reads staging's Application there.
old:
  argo/staging.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: staging, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: staging, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  argo/production.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: production, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: argo}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/db.yaml: null
  argo/staging.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: staging, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: staging, namespace: shop}
      syncPolicy: {automated: {prune: true}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*affects the cluster in-cluster
- only test data
---
name: retain-class-of-staging
story: Only staging applies the Retain class.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  clusters/staging/infra.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: infra, namespace: flux-system}
    spec: {prune: true, path: ./infra, sourceRef: {kind: GitRepository, name: flux-system}}
  infra/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: retain-class-of-production
story: Production applies the Retain class, from a Kustomization that has not changed.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  clusters/production/infra.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: infra, namespace: flux-system}
    spec: {prune: true, path: ./infra, sourceRef: {kind: GitRepository, name: flux-system}}
  infra/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 0
saysNot:
- data-deletion
---
name: retain-class-that-production-patches
story: The file says Retain, and production's Kustomization patches that away.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  clusters/production/infra.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: infra, namespace: flux-system}
    spec: {prune: true, path: ./infra, sourceRef: {kind: GitRepository, name: flux-system}, patches: [{target: {kind: StorageClass}, patch: '[{op: replace, path: /reclaimPolicy, value: Delete}]'}]}
  infra/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: retain-class-that-is-left-out
story: The class lies beside a kustomization that does not list it.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/production/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
  apps/production/kustomization.yaml: |
    resources: [db.yaml, cm.yaml]
new:
  apps/production/db.yaml: null
  apps/production/kustomization.yaml: |
    resources: [cm.yaml]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: allow-namespace-of-staging
story: Only staging applies the Namespace that allows deletions.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/staging/ns.yaml: |
    {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {gitops-guard.io/deletions: allow}}}
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: retained-volume-of-staging
story: Only staging has the PersistentVolume that is reserved for the PVC.
old:
  clusters/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  apps/staging/pv.yaml: |
    {apiVersion: v1, kind: PersistentVolume, metadata: {name: db}, spec: {claimRef: {namespace: shop, name: db}}}
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: retain-class-of-another-environment
story: The clusters' folders have no customary names, but both declare the same Kustomization.
old:
  envs/staging/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  envs/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/production, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/staging/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
  apps/production/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  apps/production/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  apps/production/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: retain-class-of-the-hub
story: Argo CD's own cluster has the class, and the PVC is in a remote one.
old:
  argo/infra.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: infra, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: infra}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: production, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  infra/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*production
---
name: claim-gains-force-replace
story: The annotation alone makes the next sync delete the PVC.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*Force=true
---
name: claim-has-force-replace
story: The PVC does not change, but the sync of its neighbour replaces it too.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '2'}}
args: . --git-base base --render --offline --only-new
exit: 1
says:
- data-deletion.*Force=true
---
name: claim-loses-force-replace
story: Argo CD reads the options from the live object too.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*live object
---
name: application-gains-replace
story: The PVC has had Force=true, and its Application now replaces everything.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {syncOptions: [Replace=true]}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: scratch-claim-may-be-replaced
story: The guard's own annotation allows it.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true', gitops-guard.io/allow-recreate: 'true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true', gitops-guard.io/allow-recreate: 'true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- data-deletion
---
name: namespace-is-never-replaced
story: Argo CD only updates a Namespace, whatever its options.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/ns.yaml: |
    {apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- data-deletion
---
name: install-hook-under-argo-cd
story: Argo CD runs an install hook at every sync, and deletes it first.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: chart}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  chart/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  chart/templates/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {helm.sh/hook: pre-install}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '2'}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*is a hook
---
name: install-hook-under-flux
story: Helm runs it only once.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  chart/templates/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {helm.sh/hook: pre-install}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '2'}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- data-deletion
---
name: upgrade-hook-under-flux
story: Helm deletes it before each upgrade.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  chart/templates/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  chart/templates/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '2'}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*is a hook
---
name: claim-becomes-a-hook
story: Argo CD deletes it before the hook runs.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {argocd.argoproj.io/hook: PreSync}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*becomes a hook
---
name: replicas-leave-git
story: The sync resets the count to 1.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      replicas: 3
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
new:
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*resets it to 1.*2 pods
---
name: replicas-leave-git-and-are-ignored
story: Argo CD is told to send the live count.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}
      ignoreDifferences: [{group: apps, kind: StatefulSet, jsonPointers: [/spec/replicas]}]
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      replicas: 3
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
new:
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
args: . --git-base base --render --offline
exit: 0
saysNot:
- data-deletion
---
name: default-replicas-go-to-zero
story: A set with no count has one pod.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
new:
  shop/db.yaml: |
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      replicas: 0
      persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*1 pod
---
name: claim-gains-another-class
story: The cluster gave the PVC the default class.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  shop/standard.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
    provisioner: example.com/disk
    reclaimPolicy: Delete
  shop/fast.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Delete
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 1
says:
- immutable-field.*storageClassName.*standard
---
name: claim-gains-the-default-class
story: The manifest only says what the PVC has.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  shop/standard.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
    provisioner: example.com/disk
    reclaimPolicy: Delete
  shop/fast.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Delete
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: standard, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- storageClassName
---
name: claim-gains-a-new-class
story: The default is not in Git, but it cannot be a class that is only now created.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/fast.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
args: . --git-base base --render --offline
exit: 1
says:
- immutable-field.*storageClassName
---
name: claim-gains-a-class-that-git-lacks
story: It may be the default.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
new:
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render --offline
exit: 0
says:
- warning.*storageClassName
---
name: crd-drops-a-former-storage-version
story: The history of the file shows that v1 was stored.
tags:
  first:
    shop/crd.yaml: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: plans.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: Plan, plural: plans}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
      - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
new:
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
args: . --git-base base --render --offline
exit: 1
says:
- stored-version.*drops v1
---
name: crd-drops-a-version-of-unknown-past
story: Git does not show whether v1 was ever stored.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
      - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
new:
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
args: . --git-base base --render --offline
exit: 0
says:
- warning.*drops v1
---
name: crd-drops-its-storage-version
story: No history is needed for that.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
new:
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
args: . --git-base base --render --offline
exit: 1
says:
- stored-version.*drops v1
---
name: force-with-server-side-apply
story: Argo CD refuses the two together.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {syncOptions: [ServerSideApply=true]}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true'}}, data: {k: '1'}}
args: . --git-base base --render --offline
exit: 1
says:
- forced-server-side-apply
---
name: application-gains-server-side-apply
story: The forced object does not change.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true'}}, data: {k: '1'}}
new:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {syncOptions: [ServerSideApply=true]}
args: . --git-base base --render --offline --only-new
exit: 1
says:
- forced-server-side-apply
---
name: forced-object-is-applied-client-side
story: That is the way out which the finding gives.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {syncOptions: [ServerSideApply=true]}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop, annotations: {argocd.argoproj.io/sync-options: 'Force=true,ServerSideApply=false'}}, data: {k: '1'}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- forced-server
---
name: strategy-of-a-client-side-release
story: Only a server-side apply leaves the default rollingUpdate behind.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}}
      install: {serverSideApply: false}
  chart/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  chart/templates/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1'}]}}
new:
  chart/templates/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1'}]}}
      strategy: {type: Recreate}
args: . --git-base base --render --offline
exit: 0
saysNot:
- leftover-field
---
name: strategy-of-a-server-side-release
story: Only a server-side apply leaves the default rollingUpdate behind.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  chart/templates/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1'}]}}
new:
  chart/templates/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1'}]}}
      strategy: {type: Recreate}
args: . --git-base base --render --offline
exit: 1
says:
- leftover-field
---
name: job-that-is-left-out
story: The Job lies beside the kustomization, and is run by hand.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/kustomization.yaml: |
    resources: [cm.yaml]
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:1'}]}}}
new:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop, resourceVersion: '7'}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:2'}]}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- immutable-field
- resource-version
---
name: job-that-is-listed
story: The same change counts once the kustomization lists the Job.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/kustomization.yaml: |
    resources: [cm.yaml, job.yaml]
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:1'}]}}}
new:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:2'}]}}}
args: . --git-base base --render --offline
exit: 1
says:
- immutable-field
---
name: file-that-is-left-out-below-a-broken-parent
story: The app of apps does not build, and the Application in it goes on syncing.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/kustomization.yaml: |
    resources: [cm.yaml]
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:1'}]}}}
  root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: argo}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  argo/kustomization.yaml: |
    resources: [shop.yaml, gone.yaml]
new:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:2'}]}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- immutable-field
---
name: job-that-flux-ignores
story: The source leaves the file out.
old:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:1'}]}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  .sourceignore: |
    job.yaml
new:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:2'}]}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- immutable-field
---
name: job-that-is-left-out-under-flux
story: Flux builds the folder's own kustomization.
old:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:1'}]}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/kustomization.yaml: |
    resources: [cm.yaml]
new:
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: warm, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'tool:2'}]}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- immutable-field
---
name: retain-class-of-another-argo-cd
story: Each cluster has its own Argo CD, with the same names, and only one has the class.
old:
  root-dev.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: list/dev}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  root-prod.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: list/prod}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  list/dev/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: dev}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  list/prod/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: prod}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  dev/class.yaml: |
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: example.com/disk
    reclaimPolicy: Retain
  prod/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  prod/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  prod/db.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
---
name: comment-for-another-argo-cd
story: Both lose the PVC, and the comment is on one's Application.
old:
  root-dev.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: list/dev}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  root-prod.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: list/prod}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  list/dev/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  list/prod/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/db.yaml: null
  list/dev/shop.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*prod
- only test data
---
name: claim-leaves-beside-another-repository
story: If the new Kustomization has the PVC, the old one prunes it all the same.
old:
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/db.yaml: null
  clusters/a/team.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: team, namespace: flux-system}
    spec: {url: 'https://git.invalid/shop/team'}
    ---
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: team, namespace: flux-system}
    spec: {prune: true, path: ./theirs, sourceRef: {kind: GitRepository, name: team}}
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion.*shop/db
---
name: claim-gives-way-to-a-remote-base
story: The base may have the PVC, but nobody has seen that.
old:
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/kustomization.yaml: |
    resources: [cm.yaml, db.yaml]
new:
  shop/db.yaml: null
  shop/kustomization.yaml: |
    resources: [cm.yaml, 'https://git.invalid/other/db//deploy?ref=v1']
args: . --git-base base --render --offline
exit: 1
says:
- unseen-removal.*shop/db
---
name: unseen-removal-is-accepted
story: It takes the same comment as a deletion.
old:
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/kustomization.yaml: |
    resources: [cm.yaml, db.yaml]
new:
  shop/db.yaml: null
  shop/kustomization.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/db -- only test data
    resources: [cm.yaml, 'https://git.invalid/other/db//deploy?ref=v1']
args: . --git-base base --render --offline
exit: 0
says:
- only test data
saysNot:
- accepts nothing
---
name: endless-retry
story: Argo CD would never take the fix of a bad commit.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {retry: {limit: -1}}
args: . --git-base base --render --offline
exit: 0
says:
- warning.*retry.*refresh
---
name: endless-retry-with-refresh
story: It takes each new commit.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {retry: {limit: -1, refresh: true}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- retry
---
name: endless-retry-in-a-template
story: One warning stands for all the Applications.
old:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: shops, namespace: argocd}
    spec:
      generators: [{list: {elements: [{cluster: a}, {cluster: b}]}}]
      template:
        metadata: {name: 'shop-{{cluster}}'}
        spec:
          source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
          destination: {name: '{{cluster}}', namespace: shop}
          syncPolicy: {retry: {limit: 3}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: shops, namespace: argocd}
    spec:
      generators: [{list: {elements: [{cluster: a}, {cluster: b}]}}]
      template:
        metadata: {name: 'shop-{{cluster}}'}
        spec:
          source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
          destination: {name: '{{cluster}}', namespace: shop}
          syncPolicy: {retry: {limit: -1}}
args: . --git-base base --render --offline
exit: 0
says:
- warning.*ApplicationSet.*retry.*refresh
saysNot:
- 'shop-a: '
---
name: field-that-is-never-stored
story: The API server drops this false, and Argo CD compares it.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      preserveUnknownFields: false
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
args: . --git-base base --render --offline --rehearse
exit: 0
says:
- warning.*preserveUnknownFields.*OutOfSync
---
name: unstored-field-that-is-ignored
story: The Application hides the difference.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
      ignoreDifferences: [{group: apiextensions.k8s.io, kind: CustomResourceDefinition, jsonPointers: [/spec/preserveUnknownFields]}]
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      preserveUnknownFields: false
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
args: . --git-base base --render --offline --rehearse
exit: 0
saysNot:
- not stored
---
name: unstored-fields-of-several-kinds
story: A schema prunes one and a Go type another. Argo CD itself leaves out a built-in kind's false.
old:
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
  shop/crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: plans.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Plan, plural: plans}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
new:
  shop/plan.yaml: |
    {apiVersion: example.com/v1, kind: Plan, metadata: {name: a}, size: 1}
  shop/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1', imagePolicy: Always}]}}
      paused: false
  shop/secret.yaml: |
    {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: b}}
args: . --git-base base --render --offline --rehearse
exit: 0
says:
- warning.*size is not stored
- warning.*imagePolicy is not stored
saysNot:
- paused is not
- stringData
---
name: flux-drops-unknown-fields
story: The API server never sees them, so the sync passes.
old:
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1', imagePolicy: Always}]}}
      replica: 2
      pause: true
args: . --git-base base --render --offline --rehearse
exit: 0
says:
- warning.*replica is not stored
- warning.*pause is not stored
- warning.*imagePolicy is not stored
---
name: unknown-field-hides-no-other-fault
story: The rest of the object is still validated, and Flux sends a Role as it is written.
old:
  clusters/a/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
  shop/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}, data: {k: '1'}}
new:
  shop/web.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: 'web:1'}]}}
      replica: 2
      replicas: -1
  shop/role.yaml: |
    {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a, namespace: shop}, rule: []}
args: . --git-base base --render --offline --rehearse
exit: 1
says:
- 'api-refusal.*spec.replicas '
- api-refusal.*Role shop/a
