# One example for each rule of `scan`, for docs/rule-list.md. tests/suite/reference/scan.rs has the format.
rule: owns-assigned-field
story: Flux has come to own the `volumeName` of a PVC, which Git does not set.
advice: |
  Run [`gitops-guard scan --fix`](commands.md#scan). The webhook repairs these applies meanwhile, but they fail whenever it
  is down.
input:
  - as: flux
    object:
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: db, namespace: shop}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}, volumeName: pvc-81f2}
---
rule: poisoned-last-applied
story: A ConfigMap was once applied from a manifest that had a resourceVersion.
advice: |
  Make sure that the manifest in Git has no resourceVersion or uid, as with `gitops-guard check --fix`. Then run
  [`gitops-guard scan --fix`](commands.md#scan).
input:
  - as: argo
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
        namespace: shop
        annotations:
          kubectl.kubernetes.io/last-applied-configuration: '{"metadata":{"name":"settings","resourceVersion":"41"}}'
---
rule: removed-version
story: Flux applied a Widget as `v1beta1`, and its CRD has since dropped that version.
advice: Run [`gitops-guard scan --fix`](commands.md#scan).
input:
  - as: admin
    object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {plural: widgets, kind: Widget}
        versions:
          - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
  - as: flux
    object: {apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: first, namespace: shop}, size: 1}
  - as: admin
    object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {plural: widgets, kind: Widget}
        versions:
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
---
rule: old-stored-version
story: The storage version of a CRD has changed from `v1beta1` to `v1`.
advice: |
  Run [`gitops-guard migrate`](commands.md#migrate) on the CRD before you upgrade to a release that drops the old version.
  `scan --fix` does not do this, because it rewrites every object of the CRD.
input:
  - as: admin
    object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: gadgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {plural: gadgets, kind: Gadget}
        versions:
          - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
          - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - as: admin
    status: true
    object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: gadgets.example.com}
      status: {storedVersions: [v1beta1, v1]}
