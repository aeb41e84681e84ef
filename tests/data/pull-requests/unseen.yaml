name: deleted-helmrelease-without-render
story: The release's chart has a claim. Without --render that cannot be seen, and check must say so.
old:
  clusters/production/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {interval: 1h, prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec: {interval: 1h, chart: {spec: {chart: ./charts/db, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}
  apps/cm.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}}
  charts/db/Chart.yaml: |
    {apiVersion: v2, name: db, version: 1.0.0}
  charts/db/templates/db.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 10Gi}}}
new:
  apps/db.yaml: null
args: . --git-base base
exit: 1
says:
- unseen-removal
- Incomplete
---
name: first-application-lies-beside-a-kustomization
story: The first Application is applied once by hand, so the kustomization in its folder leaves it out. Every application
  below it is then taken as unused, and a claim goes with exit 0, even under --require-render.
origin: https://git.invalid/shop/deploy
old:
  argocd/kustomization.yaml: |
    resources: [conf.yaml]
  argocd/conf.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: conf}
    data: {k: '1'}
  argocd/root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: root
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: argocd}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: list}
  list/argocd.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: argocd
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: argocd}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: argocd}
  list/db.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: db
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: shop}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: apps/db}
  apps/db/kustomization.yaml: |
    resources: [claim.yaml, conf.yaml]
  apps/db/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
  apps/db/conf.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: conf}
    data: {k: '1'}
new:
  apps/db/kustomization.yaml: |
    resources: [conf.yaml]
  apps/db/claim.yaml: null
args: . --render --git-base base --only-new --offline --require-render
exit: 1
says:
- data-deletion
- store
saysNot:
- nothing syncs
---
name: two-argo-cds-use-the-same-names
story: Each cluster has its own Argo CD, with a first Application of the same name that deploys to its own cluster. Only the
  first by file name is followed, so a change to production's claim passes.
origin: https://git.invalid/shop/deploy
old:
  root-dev.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: root
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: argocd}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: list/dev}
  root-prod.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: root
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: argocd}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: list/prod}
  list/dev/db.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: db
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: shop}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: apps/dev}
  list/prod/db.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: db
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: shop}
      syncPolicy: {automated: {prune: true}}
      source: {repoURL: https://git.invalid/shop/deploy, targetRevision: HEAD, path: apps/prod}
  apps/dev/kustomization.yaml: |
    resources: [claim.yaml]
  apps/dev/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
  apps/prod/kustomization.yaml: |
    resources: [claim.yaml]
  apps/prod/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
new:
  apps/prod/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: slow
      resources:
        requests: {storage: 2Gi}
args: . --render --git-base base --only-new --offline --require-render
exit: 1
says:
- immutable-field
- storageClassName
saysNot:
- nothing syncs
---
name: fleet-values-are-said-to-feed-nothing
story: fleet.yaml names this values file. Its change is counted as one that nothing syncs, and --require-render passes.
origin: https://git.invalid/shop/deploy
old:
  db/fleet.yaml: |
    defaultNamespace: shop
    helm:
      repo: https://charts.invalid
      chart: db
      version: 1.0.0
      valuesFiles: [values.yaml]
  db/values.yaml: |
    persistence: {storageClass: fast}
new:
  db/values.yaml: |
    persistence: {storageClass: slow}
args: . --render --git-base base --only-new --offline --require-render
exit: 2
says:
- not seen
saysNot:
- nothing syncs
---
name: patch-of-a-remote-base-blinds-its-neighbours
story: One folder patches a Deployment of a remote base. Without the base the whole build fails, so the plain claim in the
  next folder is not compared. No flag supplies the base.
origin: https://git.invalid/shop/deploy
old:
  sync.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: deploy, namespace: flux-system}
    spec: {url: https://git.invalid/shop/deploy, ref: {branch: main}}
    ---
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: deploy}
  shop/kustomization.yaml: |
    resources: [web, db]
    namespace: shop
  shop/web/kustomization.yaml: |
    resources: ['https://git.invalid/other/web//deploy?ref=v1']
    patches: [{path: patch.yaml}]
  shop/web/patch.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: {replicas: 2}
  shop/db/kustomization.yaml: |
    resources: [claim.yaml]
  shop/db/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
new:
  shop/db/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: slow
      resources:
        requests: {storage: 2Gi}
args: . --render --git-base base --only-new --offline
exit: 1
says:
- immutable-field
---
name: remote-base-is-dropped
story: The line that brings an operator's CRDs goes. What it held was never read, so nobody knows what the merge deletes.
origin: https://git.invalid/shop/deploy
old:
  sync.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: deploy, namespace: flux-system}
    spec: {url: https://git.invalid/shop/deploy, ref: {branch: main}}
    ---
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: deploy}
  shop/kustomization.yaml: |
    resources: [conf.yaml, 'https://git.invalid/other/operator//crds?ref=v1']
  shop/conf.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: conf}
    data: {k: '1'}
new:
  shop/kustomization.yaml: |
    resources: [conf.yaml]
args: . --render --git-base base --only-new --offline
exit: 1
says:
- unseen-removal
- Incomplete
---
name: chart-bump-that-is-not-rendered-is-not-incomplete
story: The tag is in the OCIRepository's own file. The release is not rendered, with a warning, but the file counts as compared
  and the last line reads as clean.
origin: https://git.invalid/shop/deploy
old:
  sync.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: deploy, namespace: flux-system}
    spec: {url: https://git.invalid/shop/deploy, ref: {branch: main}}
    ---
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: deploy}
  shop/kustomization.yaml: |
    resources: [source.yaml, release.yaml]
  shop/source.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: OCIRepository
    metadata: {name: db, namespace: shop}
    spec: {url: 'oci://charts.invalid/db', ref: {tag: 1.0.0}}
  shop/release.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chartRef: {kind: OCIRepository, name: db}
new:
  shop/source.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: OCIRepository
    metadata: {name: db, namespace: shop}
    spec: {url: 'oci://charts.invalid/db', ref: {tag: 2.0.0}}
args: . --render --git-base base --only-new --offline
exit: 0
says:
- Incomplete
---
name: leftover-patch-is-no-release
story: The overlay drops an app and leaves its patch file, which is then taken for a release with a nameless source.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec:
      interval: 5m
      path: ./prod
      prune: true
      sourceRef: {kind: GitRepository, name: flux-system}
    ---
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: flux-system, namespace: flux-system}
    spec: {interval: 1m, url: 'https://git.invalid/shop/deploy'}
  charts/db/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  charts/db/values.yaml: |
    class: fast
  charts/db/templates/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: {{ .Values.class }}
      resources:
        requests: {storage: 2Gi}
  base/kustomization.yaml: |
    apiVersion: kustomize.config.k8s.io/v1beta1
    kind: Kustomization
    resources: [ns.yaml, hr.yaml]
  base/ns.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
  base/hr.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      interval: 5m
      chart:
        spec:
          chart: ./charts/db
          sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  prod/c.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: conf}
    data: {k: '1'}
  prod/p.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart:
        spec: {version: '>=1.0.0'}
  prod/kustomization.yaml: |
    apiVersion: kustomize.config.k8s.io/v1beta1
    kind: Kustomization
    resources: [../base, c.yaml]
    patches: [{path: p.yaml}]
new:
  prod/kustomization.yaml: |
    apiVersion: kustomize.config.k8s.io/v1beta1
    kind: Kustomization
    resources: [c.yaml]
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
saysNot:
- its source is another
---
name: mapped-source-moves-to-another-tag
story: --git-source gives both sides one checkout, so a new tag reads as rendered and clean.
old:
  clusters/prod/g.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: team, namespace: flux-system}
    spec: {interval: 1m, url: 'https://git.invalid/shop/team', ref: {tag: v1}}
  clusters/prod/k.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: team, namespace: flux-system}
    spec:
      interval: 5m
      path: ./theirs
      prune: true
      sourceRef: {kind: GitRepository, name: team}
  vendor/theirs/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
new:
  clusters/prod/g.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    metadata: {name: team, namespace: flux-system}
    spec: {interval: 1m, url: 'https://git.invalid/shop/team', ref: {tag: v2}}
args: . --git-base base --render --offline --require-render --git-source team=vendor
exit: 2
says:
- v2
---
name: another-repository-with-the-same-path
story: A vendor's repository also has a folder deploy. Its Application is built from ours, and removing it names a claim that
  it never had.
origin: https://git.invalid/shop/deploy
old:
  argo/s.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: shop
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {name: in-cluster, namespace: shop}
      syncPolicy: {automated: {prune: true}}
      source:
        repoURL: https://git.invalid/shop/deploy
        targetRevision: HEAD
        path: deploy
  argo/v.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: vendor
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {name: in-cluster, namespace: vendor}
      syncPolicy: {automated: {prune: true}}
      source:
        repoURL: https://git.invalid/vendor/tool
        targetRevision: HEAD
        path: deploy
  root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata:
      name: root
      namespace: argocd
      finalizers: [resources-finalizer.argocd.argoproj.io]
    spec:
      project: default
      destination: {name: in-cluster, namespace: argocd}
      syncPolicy: {automated: {prune: true}}
      source:
        repoURL: https://git.invalid/shop/deploy
        targetRevision: HEAD
        path: argo
  deploy/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: fast
      resources:
        requests: {storage: 2Gi}
new:
  argo/v.yaml: null
args: . --git-base base --render --offline
exit: 1
says:
- unseen-removal
saysNot:
- vendor/store
---
name: remote-release-is-removed
story: Its chart is not to be had, so nobody knows what the uninstall deletes.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: HelmRelease shop/db'
- the chart db
- Failed with 1 finding. 1 removal could not be checked
- Incomplete
---
name: unseen-removal-is-accepted
story: A comment answers it, as for any deletion.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: |
    # gitops-guard: accept-deletion HelmRelease shop/db -- it has no volume
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- 'accepted: unseen-removal'
- Incomplete
---
name: unseen-removal-under-require-render
story: That flag allows nothing unseen.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: null
args: . --git-base base --render --offline --require-render
exit: 2
says:
- unseen-removal
---
name: remote-release-is-renamed
story: A new releaseName uninstalls the old release.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      releaseName: other
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- another namespace or Helm release
---
name: remote-release-is-upgraded-and-its-file-renamed
story: Neither removes anything.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: null
  apps/data/release.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 2.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Passed. No loss or failure was found in what could be checked
- Incomplete
saysNot:
- unseen-removal
---
name: lone-release-is-upgraded-and-its-file-renamed
story: No tool is known to sync the file, so its name means nothing.
old:
  repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  db.yaml: null
  release.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 2.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: release-leaves-a-kustomization-that-does-not-prune
story: The HelmRelease stays in the cluster.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: false, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new:
  apps/db.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: persistence-is-switched-off
story: The values show that the chart made a PVC.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {primary: {persistence: {enabled: true, size: 5Gi}}}
new:
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {primary: {persistence: {enabled: false, size: 5Gi}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- primary.persistence
---
name: default-persistence-is-switched-off
story: The chart's own values may have switched it on.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {replicas: 1}
new:
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {primary: {persistence: {enabled: false, size: 5Gi}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- primary.persistence
---
name: mount-of-an-existing-pvc-is-removed
story: The chart did not make that PVC.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {persistence: {data: {size: 1Gi}, media: {existingClaim: media}}}
new:
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
      values: {persistence: {data: {size: 2Gi}}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: kustomization-of-another-repository-is-removed
story: Nothing here shows what it held.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  clusters/prod/team.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: team, namespace: flux-system}
    spec: {prune: true, path: ./theirs, sourceRef: {kind: GitRepository, name: team}}
new:
  clusters/prod/team.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Kustomization flux-system/team'
---
name: application-of-a-remote-chart-changes-its-namespace
story: Argo CD prunes all that it had in the old one.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: store}
      source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/shop'
---
name: application-without-a-finalizer-is-removed
story: Its objects stay.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0}
new:
  a.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: remote-base-is-upgraded
story: A new version is an edit.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/conf.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  apps/kustomization.yaml: |
    resources: [conf.yaml, 'https://git.invalid/a/b/releases/download/v1.2.3/op-1.2.3.yaml']
new:
  apps/kustomization.yaml: |
    resources: [conf.yaml, 'https://git.invalid/a/b/releases/download/v1.3.0/op-1.3.0.yaml']
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Incomplete
saysNot:
- unseen-removal
---
name: kustomization-changes-its-namespace
story: That shows without a build too.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  apps/kustomization.yaml: |
    {namespace: a, resources: [a.yaml]}
new:
  apps/kustomization.yaml: |
    {namespace: b, resources: [a.yaml]}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim a/store'
---
name: patch-deletes-a-pvc
story: That shows without a build too.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  apps/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  apps/kustomization.yaml: |
    resources: [a.yaml, c.yaml]
new:
  apps/kustomization.yaml: |
    resources: [a.yaml, c.yaml]
    patches: [{path: p.yaml}]
  apps/p.yaml: |
    {$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: store}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim store'
---
name: one-of-two-applications-drops-a-shared-component
story: Each has a PVC of its own, although the file is the same.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: a, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}, targetNamespace: shop, components: [../volume], postBuild: {substitute: {APP: a}}}
  clusters/prod/b.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: b, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}, targetNamespace: shop, components: [../volume], postBuild: {substitute: {APP: b}}}
  app/kustomization.yaml: |
    resources: [c.yaml]
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  volume/kustomization.yaml: |
    {apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}
  volume/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: ${APP}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
new:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: a, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}, targetNamespace: shop, components: [], postBuild: {substitute: {APP: a}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/a'
---
name: template-of-a-pvc-is-removed
story: The chart has a dependency that is not to be had.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: r, path: chart}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
  chart/templates/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ .Release.Name }}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  chart/templates/a.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- the template for PersistentVolumeClaim
---
name: templates-are-tidied
story: One is renamed, and the one that goes holds no data.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: r, path: chart}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
  chart/templates/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ .Release.Name }}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  chart/templates/a.yaml: null
  chart/templates/store.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ .Release.Name }}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  chart/templates/c.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: dependency-is-dropped
story: Its objects go with it.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: r, path: chart}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
  chart/templates/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ .Release.Name }}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- the chart db/web
---
name: element-of-a-remote-chart-leaves-a-set
story: The set deletes its Application.
old:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: true
      generators: [{list: {elements: [{app: db}, {app: web}]}}]
      template:
        metadata: {name: '{{ .app | lower }}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: 'https://charts.invalid', chart: '{{ .app }}', targetRevision: 1.0.0}
new:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: true
      generators: [{list: {elements: [{app: web}]}}]
      template:
        metadata: {name: '{{ .app | lower }}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: 'https://charts.invalid', chart: '{{ .app }}', targetRevision: 1.0.0}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/db'
- 1 finding
---
name: directory-glob-starts-with-a-dot
story: Argo CD matches nothing with it, and so deletes every application.
old:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: false
      generators: [{git: {repoURL: r, directories: [{path: 'apps/*'}]}}]
      template:
        metadata: {name: '{{path.basename}}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: r, path: '{{path}}'}
  apps/db/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
new:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: false
      generators: [{git: {repoURL: r, directories: [{path: './apps/*'}]}}]
      template:
        metadata: {name: '{{path.basename}}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: r, path: '{{path}}'}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/store'
---
name: directory-glob-has-braces
story: Argo CD matches nothing with it, and so deletes every application.
old:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: false
      generators: [{git: {repoURL: r, directories: [{path: 'apps/*'}]}}]
      template:
        metadata: {name: '{{path.basename}}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: r, path: '{{path}}'}
  apps/db/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
new:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: false
      generators: [{git: {repoURL: r, directories: [{path: 'apps/{db,web}'}]}}]
      template:
        metadata: {name: '{{path.basename}}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: r, path: '{{path}}'}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/store'
---
name: plugin-generator-with-a-constant-path
story: Whatever the plugin lists, each Application has this folder.
old:
  set.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: ApplicationSet
    metadata: {name: all, namespace: argocd}
    spec:
      goTemplate: true
      generators: [{plugin: {configMapRef: {name: p}}}]
      template:
        metadata: {name: 'shop-{{ .tenant }}'}
        spec:
          destination: {name: in-cluster, namespace: shop}
          source: {repoURL: r, path: chart, helm: {valuesObject: {wanted: true}}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  chart/templates/a.yaml: |
    {{ if .Values.wanted }}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
    {{ end }}
new:
  chart/templates/a.yaml: |
    {{ if .Values.wanted }}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: slow, resources: {requests: {storage: 2Gi}}}
    {{ end }}
args: . --git-base base --render --offline
exit: 1
says:
- immutable-field
- Application argocd/shop-any
---
name: helmfile-loses-a-release
story: Nothing renders a helmfile.
old:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        chart: charts/web
        version: 1.0.0
        namespace: {{ .Values.namespace }}
      - name: db
        chart: charts/db
new:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        chart: charts/web
        version: 1.0.0
        namespace: {{ .Values.namespace }}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Folder \.'
- the chart db
---
name: helmfile-upgrades-a-release
story: That is an edit.
old:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        chart: charts/web
        version: 1.0.0
        namespace: {{ .Values.namespace }}
      - name: db
        chart: charts/db
new:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        chart: charts/web
        version: 2.0.0
        namespace: {{ .Values.namespace }}
      - name: db
        chart: charts/db
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Incomplete
saysNot:
- unseen-removal
---
name: fleet-bundle-is-renamed
story: Fleet names a bundle after its folder, and uninstalls the old one.
old:
  db/fleet.yaml: |
    defaultNamespace: shop
    helm: {repo: 'https://charts.invalid', chart: db}
new:
  db/fleet.yaml: null
  data/fleet.yaml: |
    defaultNamespace: shop
    helm: {repo: 'https://charts.invalid', chart: db}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Folder db'
---
name: fleet-repository-loses-a-path
story: Its bundle is uninstalled.
old:
  repo.yaml: |
    {apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: all}, spec: {paths: [db, web]}}
new:
  repo.yaml: |
    {apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: all}, spec: {paths: [web]}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: GitRepo all'
- all/db
---
name: jsonnet-is-removed
story: Nothing evaluates it.
old:
  envs/prod/db.jsonnet: |
    local app = import 'app.libsonnet';
    app.new('db')
new:
  envs/prod/db.jsonnet: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: File envs/prod/db.jsonnet'
---
name: what-nothing-syncs-is-removed
story: None of these is synced, and the Jsonnet only moves.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  README.md: |
    text
  scripts/a.sh: |
    true
  .github/workflows/fleet.yaml: |
    jobs: {a: {runs-on: x}}
  terraform/main.tf: |
    locals {}
  ansible/roles/a/templates/pvc.yaml.j2: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ name }}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  talos/patches/a.yaml: |
    machine: {}
  .sops.yaml: |
    creation_rules: []
  monitoring/a.jsonnet: |
    import 'grafonnet/grafana.libsonnet'
  envs/db.jsonnet: |
    local app = import 'app.libsonnet';
    app.new('db')
new:
  README.md: null
  scripts/a.sh: null
  .github/workflows/fleet.yaml: null
  terraform/main.tf: null
  ansible/roles/a/templates/pvc.yaml.j2: null
  talos/patches/a.yaml: null
  .sops.yaml: null
  monitoring/a.jsonnet: null
  envs/db.jsonnet: null
  envs/prod/db.jsonnet: |
    local app = import 'app.libsonnet';
    app.new('db')
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: generator-of-secrets-is-dropped
story: ksops makes only Secrets.
old:
  c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  g.yaml: |
    {apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: g}, files: [s.enc.yaml]}
  s.enc.yaml: |
    sops: {}
  kustomization.yaml: |
    {resources: [c.yaml], generators: [g.yaml]}
new:
  g.yaml: null
  s.enc.yaml: null
  kustomization.yaml: |
    resources: [c.yaml]
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
- nothing syncs
---
name: application-that-is-commented-out-is-removed
story: The comment is the evidence that nothing syncs it.
old:
  argo/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  argo/kustomization.yaml: |
    resources:
      - c.yaml
      # - shop.yaml
  argo/shop.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0}
new:
  argo/shop.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- unseen-removal
---
name: first-run
story: With no change, the run says what it could check.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/repo.yaml: |
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    metadata: {name: charts, namespace: shop}
    spec: {url: 'https://charts.invalid'}
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: db, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
new: {}
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Found 2 applications
- No file has changed
- applications? cannot be .*HelmRelease shop/db
---
name: new-host-is-not-contacted
story: The name does not resolve, so an attempt would be an error.
old:
  c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0}
args: . --git-base base --render
exit: 0
says:
- 'warning: .*--allow-host charts.invalid'
- pass it with --allow-host
---
name: step-of-a-resourceset-loses-a-pvc
story: Its steps hold resources too.
old:
  set.yaml: |
    apiVersion: fluxcd.controlplane.io/v1
    kind: ResourceSet
    metadata: {name: shop, namespace: shop}
    spec:
      inputs: [{app: db}]
      steps:
        - name: first
          resources:
            - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: '<< inputs.app >>', namespace: shop}}
new:
  set.yaml: |
    apiVersion: fluxcd.controlplane.io/v1
    kind: ResourceSet
    metadata: {name: shop, namespace: shop}
    spec:
      inputs: [{app: db}]
      steps:
        - name: first
          resources:
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: '<< inputs.app >>', namespace: shop}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/db'
---
name: chart-wants-the-old-password
story: In the cluster, lookup finds it.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  chart/templates/a.yaml: |
    {{ if and .Release.IsUpgrade (not (lookup "v1" "Secret" "shop" "db")) }}{{ fail "give the old password" }}{{ end }}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: {{ .Values.class }}, resources: {requests: {storage: 2Gi}}}
  chart/values.yaml: |
    class: slow
new:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
      values: {class: slow}
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
args: . --git-base base --render --offline
exit: 0
says:
- The change affects 1 of 1
- keeps its version
saysNot:
- old password
---
name: new-release-is-an-install
story: A chart may refuse only upgrades.
old:
  clusters/prod/apps.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  apps/db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  chart/templates/a.yaml: |
    {{ if .Release.IsUpgrade }}{{ fail "no upgrades" }}{{ end }}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
args: . --git-base base --render --offline
exit: 0
saysNot:
- no upgrades
- Incomplete
---
name: sourceignore-hides-a-template
story: source-controller leaves the file out of the chart.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}, reconcileStrategy: Revision}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  chart/templates/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  .sourceignore: |
    chart/templates/a.yaml
args: . --git-base base --render --offline
exit: 1
says:
- data-deletion
saysNot:
- keeps its version
---
name: revision-is-in-the-version
story: Under reconcileStrategy Revision, each commit gives the chart a new version.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}, reconcileStrategy: Revision}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  chart/templates/a.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: {selector: {matchLabels: {chart: '{{ .Chart.Version | replace "+" "_" }}'}}}
new:
  chart/templates/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
args: . --git-base base --render --offline
exit: 1
says:
- spec.selector
---
name: lock-file-comes-first
story: Flux pulls what Chart.lock says.
old:
  db.yaml: |
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: db, namespace: shop}
    spec:
      chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
  chart/Chart.lock: |
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
new:
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 2.0.0, repository: 'https://charts.invalid'}]
args: . --git-base base --render --offline
exit: 0
says:
- web https://charts.invalid 1.0.0
saysNot:
- invalid 2.0.0
---
name: helm-chart-keeps-its-namespace
story: kustomize 5.8 leaves the output of helmCharts to the destination of its Application.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: r, path: app}
  app/kustomization.yaml: |
    {namespace: a, helmCharts: [{name: db, releaseName: db}]}
  app/charts/db/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
  app/charts/db/templates/a.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: store
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
    spec:
      destination: {name: in-cluster, namespace: store}
      source: {repoURL: r, path: app}
args: . --git-base base --render --offline
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/store'
---
name: folder-of-an-application-arrives
story: The base has the Application without its folder, so all that the change gives it is new.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec:
      destination: {name: in-cluster, namespace: shop}
      source: {repoURL: 'https://git.invalid/shop/deploy', path: shop}
origin: https://git.invalid/shop/deploy
new:
  shop/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
args: . --git-base base --render --offline --require-render --diff
exit: 0
says:
- 'ConfigMap shop/conf: created'
---
name: chart-of-an-unknown-tool-is-removed
story: Nothing that check knows reads this file, and it names a chart.
old:
  db/helm-chart.yaml: |
    helmChart: {repo: 'https://charts.invalid', chartName: db, chartVersion: 1.0.0}
new:
  db/helm-chart.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: File db/helm-chart.yaml: loses the chart db'
---
name: helmfile-that-is-no-yaml-loses-a-release
story: Its releases are still known by their names.
old:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        values: [{{ .Values.a }}, b]
      - name: db
new:
  helmfile.yaml.gotmpl: |
    releases:
      - name: web
        values: [{{ .Values.a }}, b]
args: . --git-base base
exit: 1
says:
- loses the chart of the release db\.
---
name: folder-of-another-repository-has-a-new-version
story: That is an edit.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop}
    spec: {source: {repoURL: 'https://git.invalid/vendor/tool', path: deploy/v1.2.0}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop}
    spec: {source: {repoURL: 'https://git.invalid/vendor/tool', path: deploy/v1.3.0}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Incomplete
---
name: set-that-cannot-be-expanded-is-removed
story: Its inputs come from a service, so nobody knows what it has made.
old:
  set.yaml: |
    apiVersion: fluxcd.controlplane.io/v1
    kind: ResourceSet
    metadata: {name: tenants, namespace: shop}
    spec: {inputsFrom: [{name: elsewhere}]}
new:
  set.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: ResourceSet shop/tenants'
---
name: job-that-the-application-excludes
story: The Job is run by hand, so a new image fails no sync.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop}
    spec: {source: {repoURL: r, path: shop, directory: {exclude: job.yaml}}}
  shop/job.yaml: |
    {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a, image: 'a:1'}]}}}}
new:
  shop/job.yaml: |
    {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a, image: 'a:2'}]}}}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- 1 changed file that nothing syncs
---
name: fleetignore-hides-a-pvc
story: The manifest leaves the bundle, so the upgrade deletes it.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  home/.fleetignore: |
    # not now
    flows
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: File home/.fleetignore: now hides home/flows/pvc.yaml'
---
name: fleetignore-hides-no-data
story: That is an edit.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  home/.fleetignore: |
    notes/*
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Incomplete
---
name: folder-becomes-a-bundle-of-its-own
story: The outer bundle deletes what it no longer has.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  home/flows/fleet.yaml: |
    defaultNamespace: shop
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Folder home'
- the manifest of PersistentVolumeClaim store
---
name: pvc-moves-to-another-bundle
story: Its old bundle deletes it.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  work/fleet.yaml: |
    defaultNamespace: shop
new:
  home/flows/pvc.yaml: null
  work/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Folder home'
---
name: pvc-moves-and-grows-within-its-bundle
story: It stays in the same release.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  home/flows/pvc.yaml: null
  home/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 3Gi}}}
args: . --git-base base
alsoWith: --render --offline
exit: 0
saysNot:
- Incomplete
---
name: pvc-leaves-a-bundle-and-git
story: That is one finding, about the PVC itself.
old:
  home/fleet.yaml: |
    defaultNamespace: shop
  home/flows/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
  home/notes/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  home/flows/pvc.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- data-deletion
- with 1 finding
---
name: helmignore-hides-a-template
story: The chart has a dependency that is not to be had.
old:
  chart/Chart.yaml: |
    apiVersion: v2
    name: db
    version: 1.0.0
    dependencies: [{name: web, version: 1.0.0, repository: 'https://charts.invalid'}]
  chart/templates/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store}
    spec: {resources: {requests: {storage: 2Gi}}}
new:
  chart/.helmignore: |
    templates/pvc.yaml
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: File chart/.helmignore'
---
name: first-application-in-a-remark
story: The comment does not mean that nothing syncs it.
old:
  boot/kustomization.yaml: |
    resources: [c.yaml]
    # root.yaml is applied by hand
  boot/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  boot/root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec: {source: {repoURL: r, path: list}}
  list/a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec: {source: {repoURL: r, path: app}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {resources: {requests: {storage: 2Gi}}}
new:
  app/pvc.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- data-deletion
---
name: first-application-in-a-comment
story: The comment does not mean that nothing syncs it.
old:
  boot/kustomization.yaml: |
    resources: [c.yaml]
    # - root.yaml
  boot/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  boot/root.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root, namespace: argocd}
    spec: {source: {repoURL: r, path: list}}
  list/a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: shop, namespace: argocd}
    spec: {source: {repoURL: r, path: app}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {resources: {requests: {storage: 2Gi}}}
new:
  app/pvc.yaml: null
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- data-deletion
---
name: file-with-a-colon-is-no-address
story: kustomize reads it as a file.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: ['shop:data.yaml']
  app/shop:data.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {resources: {requests: {storage: 2Gi}}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
new:
  app/shop:data.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- data-deletion
saysNot:
- remote resource
---
name: comment-in-an-unlisted-file-of-staging
story: The file lies in the overlay of staging, so it does not answer for production.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/prod, sourceRef: {kind: GitRepository, name: flux-system}}
  clusters/staging/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./apps/staging, sourceRef: {kind: GitRepository, name: flux-system}}
  apps/prod/kustomization.yaml: |
    resources: [../base]
  apps/staging/kustomization.yaml: |
    resources: [../base]
  apps/base/kustomization.yaml: |
    resources: [c.yaml, pvc.yaml]
  apps/base/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  apps/base/pvc.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {resources: {requests: {storage: 2Gi}}}
new:
  apps/base/pvc.yaml: null
  apps/base/kustomization.yaml: |
    resources: [c.yaml]
  apps/staging/accepted.yaml: |
    # gitops-guard: accept-deletion PersistentVolumeClaim shop/store -- test data
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'accepted: '
- with 1 finding
---
name: one-of-two-numbered-bases-is-dropped
story: The other one is no upgrade of it.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//postgres-15.1?ref=v1.0.0', 'https://git.invalid/o/r.git//postgres-16.2?ref=v1.0.0']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//postgres-16.2?ref=v1.0.0']
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
- postgres-15\.1\?ref=v1
---
name: numbered-base-is-replaced
story: A lone number is no version.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//shard-1?ref=v1.0.0']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//shard-2?ref=v1.0.0']
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
---
name: remote-file-moves-from-a-branch-to-a-tag
story: That is an upgrade.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r/release-1.2/install.yaml']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r/v1.3.0/install.yaml']
args: . --git-base base
alsoWith: --render --offline
exit: 0
says:
- Incomplete
---
name: remote-base-gains-a-namespace
story: Its objects are pruned.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
    namespace: other
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
---
name: remote-base-gains-a-prefix
story: Its objects are pruned.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
    namePrefix: b-
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
---
name: remote-base-gains-a-patch-that-deletes-a-pvc
story: Its objects are pruned.
old:
  clusters/prod/a.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: apps, namespace: flux-system}
    spec: {prune: true, path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}
  app/c.yaml: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
new:
  app/kustomization.yaml: |
    resources: [c.yaml, 'https://git.invalid/o/r.git//db?ref=v1.0.0']
    patches: [{target: {kind: PersistentVolumeClaim}, patch: '{$patch: delete, kind: Any, metadata: {name: any}}'}]
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- unseen-removal
---
name: one-of-two-volumes-goes
story: Both are under one switch.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {persistence: {enabled: true, config: {size: 1Gi}, photos: {size: 5Gi}}}}}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {persistence: {enabled: true, config: {size: 1Gi}}}}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/db'
---
name: long-block-switches-persistence-off
story: The defaults may have switched it on.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {a: b}}}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {persistence: {enabled: false, size: 1Gi, storageClass: x}}}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/db'
---
name: values-gain-an-existing-claim
story: The chart then drops its own PVC.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {a: b}}}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {persistence: {existingClaim: mine}}}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/db'
---
name: fullname-override-changes
story: Every object gets a new name.
old:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {fullnameOverride: a}}}}
new:
  a.yaml: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: db, namespace: argocd}
    spec: {source: {repoURL: 'https://charts.invalid', chart: db, targetRevision: 1.0.0, helm: {valuesObject: {fullnameOverride: b}}}}
args: . --git-base base
alsoWith: --render --offline
exit: 1
says:
- 'unseen-removal: Application argocd/db'
