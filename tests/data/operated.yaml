# The objects of tests/suite/differential/damage.rs. $N is a number that is unique to each object.
#
#   needs     an object to apply first
#   manifest  what Git holds
#   operator  a merge patch that an operator sends, besides a label, an annotation and an owner
#   changes   a merge patch of the manifest for each round
manifest: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: o$N}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
operator: {spec: {volumeName: o$N, storageClassName: fast}, metadata: {finalizers: [kubernetes.io/pvc-protection, a.test/backup]}}
---
manifest: {apiVersion: v1, kind: PersistentVolume, metadata: {name: o$N}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a.test, volumeHandle: a}}}
operator:
  spec:
    claimRef: {namespace: default, name: data, uid: live-claim, resourceVersion: "5"}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}
---
manifest: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: o$N}, spec: {minAvailable: 1}}
operator: {spec: {selector: {matchLabels: {app: a}}}}
---
manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: o$N}, data: {own: a}}
operator: {data: {ca.crt: injected}}
---
manifest:
  apiVersion: batch/v1
  kind: Job
  metadata: {name: o$N}
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}}
operator: {spec: {ttlSecondsAfterFinished: 60, template: {metadata: {annotations: {queue: a}}, spec: {nodeSelector: {pool: a}}}}}
---
needs:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: databases.operated.test}
  spec:
    group: operated.test
    scope: Namespaced
    names: {plural: databases, kind: Database}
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
                  size: {type: integer}
                  zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
                  network: {type: object, additionalProperties: {type: string}}
                  users:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items: {type: object, required: [name], properties: {name: {type: string}, id: {type: integer}}}
manifest: {apiVersion: operated.test/v1, kind: Database, metadata: {name: o$N}, spec: {size: 1, users: [{name: app}]}}
operator: {spec: {zone: a, network: {subnet: a}, users: [{name: app, id: 1}, {name: monitor, id: 2}]}}
changes: [{spec: {size: 2}}]
---
manifest:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.o$N.test}
  spec:
    group: o$N.test
    scope: Cluster
    names: {plural: things, kind: Thing}
    versions: [&old {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {a: {type: string}}}}}]
operator: {spec: {names: {categories: [all]}}}
changes:
  - spec:
      versions:
        - {<<: *old, storage: false}
        - &new {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {b: {type: string}}}}}
  - spec: {versions: [*new]}
  - spec: {versions: [*new, {<<: *old, name: v2alpha1, storage: false}]}
