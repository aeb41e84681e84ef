# One example for each rule of the webhook, for docs/rule-list.md. tests/suite/reference/webhook.rs has the format.
rule: missing-resource-version
story: Argo CD replaces a custom resource with its manifest, which has no resourceVersion.
advice: |
  Nothing is urgent, because the sync has passed. To stop depending on the guard, have the tool apply the object instead
  of replacing it. Do not put a resourceVersion in Git. If the tool applies it already, the object's last-applied
  annotation probably holds an old resourceVersion, which `gitops-guard scan --fix` removes.
input:
  as: argo
  live: {apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: shop, resourceVersion: "4711"}, size: 1}
  sent: {metadata: {resourceVersion: null}, size: 2}
---
rule: stale-resource-version
story: Someone has committed the output of `kubectl get -o yaml`, and the object has changed since.
advice: Remove `metadata.resourceVersion` from the manifest. `gitops-guard check --fix` does that for a whole repository.
input:
  as: argo
  clientSide: true
  live: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, resourceVersion: "4711"}, data: {a: b}}
  sent: {metadata: {resourceVersion: "41"}, data: {a: c}}
---
rule: foreign-uid
story: A manifest was copied from staging, with its uid, and is now applied in production.
advice: Remove `metadata.uid` from the manifest. `gitops-guard check --fix` does that for a whole repository.
input:
  as: argo
  clientSide: true
  live:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings, namespace: shop, uid: 5b0c7f0e-3d55-4c0a-9d1c-6f2f4a7c1e01}
  sent: {metadata: {uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de001}}
---
rule: resource-version-on-create
story: A manifest that was copied from one cluster is synced to a new one.
advice: Remove `metadata.resourceVersion` from the manifest. `gitops-guard check --fix` does that for a whole repository.
input:
  as: argo
  sent: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, resourceVersion: "41"}}
---
rule: pinned-resource-version
story: Someone commits the output of `kubectl get -o yaml`, and it is synced before anything else changes the object.
advice: |
  Remove `metadata.resourceVersion` from the manifest. Until you do, each later sync passes only because the guard
  repairs it.
input:
  as: argo
  clientSide: true
  live: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, resourceVersion: "41"}}
  sent: {data: {a: b}}
---
rule: frozen-field
story: The configuration freezes `spec.ingressClassName` of every Ingress, and a commit changes it.
advice: |
  Revert the change, or ask the cluster's administrator to change the [frozen fields](configuration.md#frozen-fields). No
  label or annotation lifts this rule.
input:
  as: flux
  live: {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: shop}, spec: {ingressClassName: internal}}
  sent: {spec: {ingressClassName: public}}
---
rule: opt-in
story: "A PVC was grown by hand, Git still has the old size, and the PVC has the annotation `gitops-guard.io/keep: claim-size`."
advice: |
  Make Git agree with the cluster, as the message says, and then remove the [opt-in](configuration.md#opt-ins). Until
  then, the cluster differs from Git although the sync passes.
input:
  as: flux
  live:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop, annotations: {gitops-guard.io/keep: claim-size}}
    spec: {resources: {requests: {storage: 20Gi}}}
    status: {phase: Bound, capacity: {storage: 20Gi}}
  sent: {spec: {resources: {requests: {storage: 10Gi}}}}
---
rule: omitted-field
story: Argo CD replaces a bound PVC with its manifest, which does not name the volume.
advice: |
  Nothing is urgent, because the sync has passed. To stop depending on the guard, have the tool apply the object instead
  of replacing it. If it applies it already, the tool has come to own the field, and `gitops-guard scan --fix` ends that.
input:
  as: argo
  live: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, namespace: shop}, spec: {volumeName: pvc-81f2}}
  sent: {spec: {volumeName: null}}
---
rule: immutable-field
story: A commit changes the selector of a Deployment.
advice: |
  If the change was a mistake, revert it in Git. If you want it, the object has to be created again:
  [`gitops-guard mend`](stuck.md) does that for most kinds, and keeps a workload's pods and PVCs. It never deletes a PVC.
  [Immutable fields](fields.md) has the next step for each kind.
input:
  as: flux
  live:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: shop
      labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux-system}
    spec: {selector: {matchLabels: {app: web}}}
  sent: {spec: {selector: {matchLabels: {app: shop}}}}
---
rule: leftover-field
story: A commit switches a Deployment to the strategy `Recreate`, and the object still has the default `rollingUpdate` block.
advice: |
  Usually nothing, because the object now matches Git. If the message says that the old field came from a hand edit or
  from another program, that change has been undone. Put it in Git if it should stay.
input:
  as: argo
  live:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: shop
      managedFields:
        - {manager: argocd-controller, operation: Apply, time: "2026-12-01T10:00:00Z", fieldsV1: {f:spec: {f:replicas: {}}}}
    spec: {replicas: 2, strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}
  sent:
    metadata:
      managedFields:
        - manager: argocd-controller
          operation: Apply
          time: "2026-12-02T10:00:00Z"
          fieldsV1: {f:spec: {f:replicas: {}, f:strategy: {f:type: {}}}}
    spec: {strategy: {type: Recreate}}
---
rule: long-annotation
story: Argo CD creates a ConfigMap with a dashboard of 300 kB, by client-side apply.
advice: Switch the object or its application to server-side apply. In Argo CD, that is the sync option `ServerSideApply=true`.
input:
  as: argo
  clientSide: true
  sent: {apiVersion: v1, kind: ConfigMap, metadata: {name: dashboard, namespace: shop}, data: {shop.json: $FILLER}}
---
rule: stored-version
story: The new release of an operator has only `v1` in its CRD, and objects were once stored as `v1beta1`.
advice: |
  Run [`gitops-guard migrate`](commands.md#migrate) on the CRD, and the next sync removes the old version. If the old
  version is still the storage version, first sync a release of the CRD that has both.
input:
  as: flux
  live:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec:
      versions:
        - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    status: {storedVersions: [v1beta1, v1]}
  sent:
    spec:
      versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
rule: dummy-ca-bundle
story: "The new release of a CRD adds a conversion webhook, with the placeholder `caBundle: Cg==`."
advice: Remove the `caBundle` from the manifest. cert-manager, or the operator itself, then injects the real one.
input:
  as: flux
  live:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec: {conversion: {strategy: None}}
    status: {conditions: [{type: Established, status: "True"}]}
  sent:
    spec:
      conversion:
        strategy: Webhook
        webhook: {clientConfig: {caBundle: Cg==, service: {namespace: widgets, name: webhook}}}
---
rule: kept-volume
story: A PersistentVolume that Git declares with the reclaim policy `Delete` is in the trash, and Flux syncs it again.
advice: |
  To use the data again, run `gitops-guard restore`. To destroy it now, run `gitops-guard trash --empty` with the volume's
  name. Otherwise do nothing, and the volume stays in [the trash](keep-data.md#the-trash) until its time is up.
input:
  as: flux
  live:
    apiVersion: v1
    kind: PersistentVolume
    metadata:
      name: db
      uid: volume
      annotations:
        gitops-guard.io/trash: >-
          {"version": 2, "policy": "Delete", "volumeUid": "volume", "claim": {"namespace": "shop", "name": "db", "uid": "claim"},
          "since": "2026-12-01T10:00:00Z", "until": "2026-12-08T10:00:00Z"}
    spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: db, uid: claim}}
    status: {phase: Released}
  sent: {spec: {persistentVolumeReclaimPolicy: Delete}}
---
rule: released-volume
story: "A commit changes the reclaim policy of a `Released` volume that has the annotation `gitops-guard.io/deletions: allow`."
advice: |
  Nothing, if you want the volume destroyed: that happens when its time in [the trash](keep-data.md#the-trash) is up. If
  you still need the data, revert the commit and run the `restore` command in the message.
input:
  as: flux
  live:
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: db, uid: volume, annotations: {gitops-guard.io/deletions: allow}}
    spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: db, uid: claim}}
    status: {phase: Released}
  sent: {spec: {persistentVolumeReclaimPolicy: Delete}}
---
rule: claim-starts-empty
story: The PVC `uploads` was deleted, and the next sync creates it again.
advice: |
  If you want the old data, run the `restore` command in the message before the volume's time in
  [the trash](keep-data.md#the-trash) is up. If you deleted the PVC in order to get an empty one, do nothing.
input:
  as: flux
  cluster:
    - apiVersion: v1
      kind: PersistentVolume
      metadata: {name: pvc-37c9}
      spec:
        accessModes: [ReadWriteOnce]
        capacity: {storage: 10Gi}
        csi: {driver: disk.example.com, volumeHandle: disk-1}
        persistentVolumeReclaimPolicy: Delete
        claimRef: {namespace: shop, name: uploads, uid: earlier}
      status: {phase: Bound}
  sent: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads, namespace: shop}, spec: {storageClassName: fast}}
---
rule: data-deletion
story: A commit removes a PVC, and Flux prunes it.
advice: |
  If the delete is a mistake, revert the commit. If you renamed the PVC, `gitops-guard move` gives its volume to the new
  name. If you mean it, [delete it on purpose](keep-data.md#delete-on-purpose) by annotating the object with
  `gitops-guard.io/deletions: allow`.
input:
  as: flux
  live:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: db
      namespace: shop
      creationTimestamp: "2020-01-01T10:00:00Z"
      labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux-system}
    spec: {volumeName: pvc-81f2, resources: {requests: {storage: 10Gi}}}
    status: {phase: Bound, capacity: {storage: 10Gi}}
---
rule: exported-reference
story: A PersistentVolume was copied from another cluster, with its resourceVersion and the uid of its PVC, and is created here.
advice: |
  Run `gitops-guard check --fix` on the manifest, which removes the resourceVersion and the uids together.

  > [!WARNING]
  > Do not remove only the resourceVersion. The write then needs no repair, so the guard leaves the stale uid in it, and
  > Kubernetes deletes the object.
input:
  as: argo
  sent:
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: db, resourceVersion: "41"}
    spec: {claimRef: {namespace: shop, name: db, uid: 81f2a6de-0b7e-4f43-8a55-2c9d3e1b7a02}}
---
rule: controller-metadata
story: Argo CD replaces a bound PVC with its manifest, which has neither the volume's name nor the annotation of the binding.
advice: |
  Nothing is urgent, because the controllers' fields have been kept. Have the tool apply the object instead of replacing
  it. In Argo CD, remove the sync option `Replace=true`.
input:
  as: argo
  live:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: db
      namespace: shop
      creationTimestamp: "2020-01-01T10:00:00Z"
      annotations: {pv.kubernetes.io/bind-completed: "yes"}
    spec: {volumeName: pvc-81f2}
  sent: {metadata: {creationTimestamp: null, annotations: null}, spec: {volumeName: null}}
---
rule: invalid-override
story: An annotation has a typing error.
advice: Correct the value. Until then, the guard acts as if the label or annotation were not there.
input:
  as: flux
  sent: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop, annotations: {gitops-guard.io/mode: audti}}}
