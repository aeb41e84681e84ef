name: lock-on-the-version-that-a-manifest-once-pinned
story: Someone applies an export while it is current, and a locked patch from before that carries the same version.
steps:
- {do: kubectl-apply, as: argo, object: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: '1'}}}
- {do: kubectl-apply, as: argo, object: {<<: *map, metadata: {name: c, resourceVersion: $RV}, data: {k: '2'}}}
- do: patch
  as: argo
  object: {<<: *map, metadata: {name: c, resourceVersion: $FIRST_RV}, data: {k: '3'}}
  both: {code: 409, error: has been modified, quiet: true, stored: {/data/k: '2'}}
---
name: pinned-manifest-corrects-drift
story: The manifest with a pinned version has not changed, and is applied again over an edit.
steps:
- &apply {do: kubectl-apply, as: argo, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, resourceVersion: '7'}, data: {k: '1'}}}
- {do: patch, as: human, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: '2'}}}
- {<<: *apply, bare: {error: has been modified}, guarded: {warning: resourceVersion, stored: {/data/k: '1'}}}
---
name: move-to-server-side-apply-keeps-its-lock
story: Argo CD hands its client-side fields to its apply entry with a locked patch, and another writer gets in first.
steps:
- {do: create, as: argo, object: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: '1'}}}
- {do: patch, as: human, object: {<<: *map, data: {other: '1'}}}
- do: json-patch
  as: argo
  object: *map
  ops:
  - {op: replace, path: /metadata/managedFields/0/operation, value: Apply}
  - {op: replace, path: /metadata/resourceVersion, value: $FIRST_RV}
  both: {code: 409, error: has been modified, quiet: true}
---
name: locked-removal-of-an-applied-field
story: Flux removes a label that it has applied, with a lock, in the second of its last apply.
steps:
- {do: apply, as: flux, object: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {a: '1'}}, data: {k: '1'}}}
- {do: apply, as: flux, object: {<<: *map, data: {k: '2'}}}
- do: json-patch
  as: flux
  object: *map
  ops: [{op: remove, path: /metadata/labels/a}, {op: replace, path: /metadata/resourceVersion, value: $FIRST_RV}]
  both: {code: 409, error: has been modified, quiet: true, unchanged: [/metadata/labels/a]}
---
name: stale-read-of-a-claim-stays-a-conflict
story: A tool reads a claim before it is bound, and writes it back after. It needs the conflict to read again.
steps:
- {do: create, as: argo, object: &claim {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
- {do: patch, as: controller, object: {<<: *claim, spec: {volumeName: pv1}}}
- {do: put, as: argo, object: {<<: *claim, metadata: {name: a, resourceVersion: $FIRST_RV}}, both: {code: 409, error: has been modified, quiet: true}}
---
name: uid-as-a-precondition
story: A patch names the uid of an object that has since been replaced, so that it does not hit the new one.
steps:
- {do: apply, as: flux, object: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: '1'}}}
- do: patch
  as: flux
  object: {<<: *map, metadata: {name: c, uid: 11111111-2222-3333-4444-555555555555}, data: {k: '2'}}
  both: {code: 422, error: metadata.uid, quiet: true}
---
name: a-lease-is-never-overwritten
story: Neither an opt-in nor a missing version lets a second holder take a lease.
steps:
- {do: create, as: flux, object: &lease {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l}, spec: {holderIdentity: none}}}
- {do: patch, as: operator, object: {<<: *lease, spec: {holderIdentity: a}}}
- do: put
  as: flux
  object: {<<: *lease, metadata: {name: l, resourceVersion: $FIRST_RV, annotations: {gitops-guard.io/stale-resource-version: overwrite}}}
  both: {code: 409, error: has been modified, quiet: true}
- {do: put, as: flux, object: *lease, both: {code: 422, error: must be specified, quiet: true, stored: {/spec/holderIdentity: a}}}
