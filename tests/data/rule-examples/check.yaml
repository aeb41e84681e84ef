# One example for each rule of `check`, for docs/rule-list.md. tests/suite/reference/check.rs has the format.
rule: resource-version
story: The output of `kubectl get -o yaml` is committed as it is.
advice: Remove the field. `gitops-guard check --fix` does that, and leaves the rest of the file as it is.
input:
  change:
    settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        resourceVersion: "41"
---
rule: uid
story: A manifest that was copied from a live object still has that object's uid.
advice: Remove the field, by hand or with `gitops-guard check --fix`.
input:
  change:
    settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de001
---
rule: managed-fields
story: A manifest was copied from a dashboard that shows managedFields.
advice: Remove the field, by hand or with `gitops-guard check --fix`. The webhook cannot repair this, because the API server refuses the request before it calls any webhook.
input:
  change:
    settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        managedFields:
          - {manager: kubectl, operation: Update}
---
rule: last-applied
story: A manifest that was copied from a live object has been tidied, but still has kubectl's annotation.
advice: |
  Remove the annotation, by hand or with `gitops-guard check --fix`. If the manifest has been synced already,
  `gitops-guard scan --fix` corrects the annotation of the live object.
input:
  change:
    settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        annotations:
          kubectl.kubernetes.io/last-applied-configuration: |
            {"metadata":{"name":"settings","resourceVersion":"41"}}
---
rule: job-selector
story: The manifest of a Job was copied from a Job that has run.
advice: Remove the selector and the generated labels, by hand or with `gitops-guard check --fix`. Kubernetes generates new ones for each Job.
input:
  change:
    import.yaml: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: import, namespace: shop}
      spec:
        selector:
          matchLabels:
            batch.kubernetes.io/controller-uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de002
---
rule: claim-ref
story: The manifest of a PersistentVolume was copied from a bound one.
advice: |
  Remove `uid` and `resourceVersion` from the `claimRef`, by hand or with `gitops-guard check --fix`. Keep its `name` and
  `namespace`, which reserve the volume for that PVC.
input:
  change:
    volume.yaml: |
      apiVersion: v1
      kind: PersistentVolume
      metadata: {name: db}
      spec:
        persistentVolumeReclaimPolicy: Delete
        claimRef:
          namespace: shop
          name: db
          uid: 81f2a6de-0b7e-4f43-8a55-2c9d3e1b7a02
---
rule: binding-annotation
story: The manifest of a PVC was copied from a bound one.
advice: Remove the annotations, by hand or with `gitops-guard check --fix`. Kubernetes sets them when it binds the PVC.
input:
  change:
    db.yaml: |
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: db
        namespace: shop
        annotations:
          pv.kubernetes.io/bind-completed: "yes"
---
rule: owner-reference
story: A ConfigMap that an operator had created was copied into Git.
advice: |
  Remove `metadata.ownerReferences`, by hand or with `gitops-guard check --fix`. If the owner still creates this object,
  remove the whole manifest instead.
input:
  change:
    settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        ownerReferences:
          - {apiVersion: example.com/v1, kind: Widget, name: first, uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de003}
---
rule: cluster-ip
story: The manifest of a Service was copied from a live one.
advice: Remove `spec.clusterIP` and `spec.clusterIPs`, by hand or with `gitops-guard check --fix`, so that each cluster assigns its own address.
input:
  change:
    web.yaml: |
      apiVersion: v1
      kind: Service
      metadata: {name: web, namespace: shop}
      spec:
        clusterIP: 10.96.14.7
        clusterIPs: [10.96.14.7]
        ipFamilies: [IPv4]
        ipFamilyPolicy: SingleStack
---
rule: starts-empty
story: A pull request renames a StatefulSet.
advice: |
  If the new object should have the old data, run the command in the message for each PVC. If it should start empty, do
  nothing: this warning does not fail the check.
input:
  warning: true
  base:
    db.yaml: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db, namespace: shop}
      spec:
        volumeClaimTemplates:
          - metadata: {name: data}
  change:
    db.yaml: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: orders, namespace: shop}
      spec:
        volumeClaimTemplates:
          - metadata: {name: data}
---
rule: regenerated-secret
story: A pull request changes a chart that Argo CD syncs. The chart has a PVC, and generates a password with `randAlphaNum`.
advice: |
  Before you merge, give the chart the password that is in use now. Most charts take either the value, or the name of an
  existing Secret.
input:
  flags: --render --offline
  base:
    application.yaml: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata: {name: db, namespace: argocd}
      spec:
        source: {repoURL: "https://git.invalid/shop.git", path: db}
        destination: {server: "https://kubernetes.default.svc", namespace: shop}
    db/Chart.yaml: "{apiVersion: v2, name: db, version: 1.0.0}"
    db/values.yaml: "size: 10Gi"
    db/templates/secret.yaml: |
      apiVersion: v1
      kind: Secret
      metadata: {name: db}
      stringData:
        password: {{ randAlphaNum 16 | quote }}
    db/templates/pvc.yaml: |
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: db}
      spec:
        resources: {requests: {storage: {{ .Values.size }}}}
  change:
    db/values.yaml: "size: 20Gi"
---
rule: api-refusal
story: A Service has a port number that is out of range, and `check` runs with `--rehearse`.
advice: Correct the manifest. The message is the API server's own, and the sync would fail with the same one.
input:
  flags: --rehearse
  change:
    web.yaml: |
      apiVersion: v1
      kind: Service
      metadata: {name: web, namespace: shop}
      spec:
        ports:
          - port: 80800
            targetPort: 8080
---
rule: unseen-removal
story: A pull request removes a HelmRelease, and `check` runs without `--render`.
advice: |
  Let `check` learn what was removed: run it with `--render`, and give it access to the charts and remote bases that it
  names. If that is not possible, make sure yourself that no data goes. Then add the `accept-deletion` comment that the
  message shows.
input:
  base:
    clusters/production/shop.yaml: |
      apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {name: shop, namespace: flux-system}
      spec: {prune: true, path: ./shop, sourceRef: {kind: GitRepository, name: flux-system}}
    shop/settings.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}"
    shop/db.yaml: |
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {name: db, namespace: shop}
      spec:
        chart:
          spec: {chart: postgresql, sourceRef: {kind: HelmRepository, name: charts}}
  change:
    shop/db.yaml: ""
---
rule: forced-server-side-apply
story: An Application uses server-side apply, and a pull request gives one of its objects the sync option `Force=true`.
advice: |
  Remove `Force=true`, or add `ServerSideApply=false` to the object's sync options. Argo CD also reads the option from the
  live object, so once it has been synced, remove it there too.
input:
  flags: --render --offline
  base:
    application.yaml: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata: {name: shop, namespace: argocd}
      spec:
        source: {repoURL: "https://git.invalid/shop.git", path: shop}
        destination: {name: in-cluster, namespace: shop}
        syncPolicy: {syncOptions: [ServerSideApply=true]}
    shop/settings.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
  change:
    shop/settings.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        annotations:
          argocd.argoproj.io/sync-options: Force=true
---
rule: endless-retry
story: An Application is set to retry a failed sync without limit.
advice: "Give `retry.limit` a positive value, or set `retry.refresh: true`, so that Argo CD picks up the commit that fixes the failure."
input:
  warning: true
  change:
    application.yaml: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata: {name: shop, namespace: argocd}
      spec:
        syncPolicy:
          retry: {limit: -1}
---
rule: unstored-field
story: "A CRD that Argo CD syncs has `preserveUnknownFields: false`, which the API server drops."
advice: |
  Remove the field from the manifest. If it comes from a chart that you cannot change, list it under the Application's
  `ignoreDifferences`.
input:
  warning: true
  flags: --render --offline --rehearse
  base:
    application.yaml: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata: {name: shop, namespace: argocd}
      spec:
        source: {repoURL: "https://git.invalid/shop.git", path: shop}
        destination: {name: in-cluster, namespace: shop}
    shop/settings.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
  change:
    shop/crd.yaml: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        preserveUnknownFields: false
        names: {kind: Widget, plural: widgets}
        versions:
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
rule: volume-shrinks
story: A pull request gives a CloudNativePG Cluster less storage.
advice: |
  Put the old size back. To get smaller volumes, create a new Cluster from a backup of this one. If the larger size never
  reached the cluster, add an `ignore` comment.
input:
  base:
    db.yaml: |
      apiVersion: postgresql.cnpg.io/v1
      kind: Cluster
      metadata: {name: db, namespace: shop}
      spec:
        storage: {size: 50Gi}
  change:
    db.yaml: |
      apiVersion: postgresql.cnpg.io/v1
      kind: Cluster
      metadata: {name: db, namespace: shop}
      spec:
        storage: {size: 20Gi}
