name: force-for-a-job-allows-no-prune
story: commonMetadata forces everything for the sake of a Job. The Job is recreated, and the database and the volume are findings.
old:
  clusters/main/shop.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: flux-system}
      commonMetadata:
        annotations: {kustomize.toolkit.fluxcd.io/force: enabled}
  shop/db.yaml: |
    apiVersion: rds.aws.upbound.io/v1beta3
    kind: Instance
    metadata: {name: orders}
    spec: {forProvider: {region: eu-west-1, engine: postgres}}
  shop/volume.yaml: |
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: uploads}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 5Gi}
      persistentVolumeReclaimPolicy: Delete
      claimRef: {namespace: shop, name: uploads}
      csi: {driver: disk.example.com, volumeHandle: disk-1}
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate, namespace: shop}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: migrate, image: 'migrate:1'}]
new:
  shop/db.yaml: null
  shop/volume.yaml: null
  shop/job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate, namespace: shop}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: migrate, image: 'migrate:2'}]
args: . --git-base base --render
exit: 1
says:
- 'data-deletion: Instance orders: .* would destroy'
- 'data-deletion: PersistentVolume uploads: .* would destroy the volume uploads'
- '2 findings'
saysNot:
- 'Job shop/migrate'
---
name: force-allows-no-recreated-claim
story: Flux would answer the refused change of class by deleting the claim.
old:
  clusters/main/shop.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: flux-system}
      commonMetadata:
        annotations: {kustomize.toolkit.fluxcd.io/force: enabled}
  shop/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: quick, resources: {requests: {storage: 1Gi}}}
new:
  shop/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], storageClassName: slow, resources: {requests: {storage: 1Gi}}}
args: . --git-base base --render
exit: 1
says:
- 'immutable-field: PersistentVolumeClaim shop/store: spec.storageClassName'
- 'delete the object and its data'
---
name: force-of-a-resource-set-allows-no-prune
story: The force annotation of flux-operator allows as little as that of Flux.
old:
  clusters/main/shop.yaml: |
    apiVersion: fluxcd.controlplane.io/v1
    kind: ResourceSet
    metadata: {name: shop, namespace: flux-system}
    spec:
      commonMetadata:
        annotations: {fluxcd.controlplane.io/force: enabled}
      resources:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}}
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: store, namespace: shop}}
new:
  clusters/main/shop.yaml: |
    apiVersion: fluxcd.controlplane.io/v1
    kind: ResourceSet
    metadata: {name: shop, namespace: flux-system}
    spec:
      commonMetadata:
        annotations: {fluxcd.controlplane.io/force: enabled}
      resources:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: shop}}
args: . --git-base base --render
exit: 1
says:
- 'data-deletion: PersistentVolumeClaim shop/store'
---
name: a-comment-accepts-a-recreated-claim
story: The annotation is for the webhook, and the comment answers the finding in the pull request.
old:
  clusters/main/shop.yaml: |
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    metadata: {name: shop, namespace: flux-system}
    spec:
      path: ./shop
      prune: true
      sourceRef: {kind: GitRepository, name: flux-system}
      commonMetadata:
        annotations: {kustomize.toolkit.fluxcd.io/force: enabled}
  shop/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop, annotations: {gitops-guard.io/allow-recreate: 'true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: quick, resources: {requests: {storage: 1Gi}}}
new:
  shop/claim.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: store, namespace: shop, annotations: {gitops-guard.io/allow-recreate: 'true'}}
    spec: {accessModes: [ReadWriteOnce], storageClassName: slow, resources: {requests: {storage: 1Gi}}} # gitops-guard: ignore immutable-field -- only a cache
args: . --git-base base --render
exit: 0
says:
- 'Passed'
- 'accepted 1 finding'
---
name: force-hides-no-refusal-of-a-database
story: Only the API server knows this rule. Flux would get past it by recreating a Crossplane database.
old:
  crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: instances.db.example.com}
    spec:
      group: db.example.com
      scope: Namespaced
      names: {kind: Instance, plural: instances, categories: [crossplane, managed]}
      versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  zone:
                    type: string
                    maxLength: 20
                    x-kubernetes-validations: [{rule: self.startsWith(oldSelf), message: can only be narrowed}]
  db.yaml: |
    apiVersion: db.example.com/v1
    kind: Instance
    metadata: {name: orders, namespace: shop, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}
    spec: {zone: east}
new:
  db.yaml: |
    apiVersion: db.example.com/v1
    kind: Instance
    metadata: {name: orders, namespace: shop, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}
    spec: {zone: west}
args: . --git-base base --rehearse
exit: 1
says:
- 'api-refusal: Instance shop/orders: spec.zone .*can only be narrowed'
- 'delete the object and its data'
---
name: force-gets-past-a-refusal-with-no-data
story: The same object holds no data without those categories, so Flux may recreate it.
old:
  crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: instances.db.example.com}
    spec:
      group: db.example.com
      scope: Namespaced
      names: {kind: Instance, plural: instances, categories: [example]}
      versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  zone:
                    type: string
                    maxLength: 20
                    x-kubernetes-validations: [{rule: self.startsWith(oldSelf), message: can only be narrowed}]
  db.yaml: |
    apiVersion: db.example.com/v1
    kind: Instance
    metadata: {name: orders, namespace: shop, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}
    spec: {zone: east}
new:
  db.yaml: |
    apiVersion: db.example.com/v1
    kind: Instance
    metadata: {name: orders, namespace: shop, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}
    spec: {zone: west}
args: . --git-base base --rehearse
exit: 0
says:
- 'Passed'
- 'Rehearsed 1 object'
