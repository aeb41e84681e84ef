name: gated-field-is-dropped-on-every-sync
story: A Job asks for a feature that is off, so each sync seems to add a field, and passes.
until: 34
steps:
- &apply {do: apply, as: flux, both: {quiet: true}, object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: 'i:1'}], volumes: [{name: v, projected: {sources: [{clusterTrustBundle: {name: b, path: b}}]}}]}}}}}
- *apply
---
name: repaired-volume-stays-bound
story: A replace that passes only thanks to a repair must not take a volume from its claim.
steps:
- {do: create, as: argo, object: &volume {apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a.test, volumeHandle: h}}}}
- {do: patch, as: controller, object: {<<: *volume, spec: {claimRef: {name: a, namespace: $NS, uid: u1}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}}}
- {do: patch, as: controller, subresource: status, object: {<<: *volume, status: {phase: Bound}}}
- {do: put, as: argo, object: *volume, bare: {code: 422, error: nodeAffinity}, guarded: {warning: claimRef, unchanged: [/spec/claimRef, /metadata/finalizers]}}
---
name: filled-version-keeps-an-operators-finalizer
story: A replace with no version passes only thanks to the guard, and drops its own finalizer but not the operator's.
steps:
- {do: create, as: argo, object: &budget {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a, finalizers: [a.test/git]}, spec: {minAvailable: 1}}}
- {do: patch, as: operator, object: {<<: *budget, metadata: {name: a, finalizers: [a.test/git, a.test/operator]}}}
- do: put
  as: argo
  object: {<<: *budget, metadata: {name: a}}
  bare: {code: 422, error: must be specified}
  guarded: {warning: finalizers, stored: {/metadata/finalizers: [a.test/operator]}}
---
name: selector-label-dropped-is-a-change
story: Git adopts a Deployment and drops a selector label. That is no omission, whoever set the selector.
steps:
- {do: create, object: &web {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {a: a, b: b}}, template: {metadata: {labels: {a: a, b: b}}, spec: {containers: [{name: c, image: i}]}}}}}
- do: apply
  as: flux
  object: {<<: *web, spec: {selector: {matchLabels: {a: a}}}}
  bare: {code: 422, error: immutable}
  guarded: {code: 422, error: [gitops-guard, spec.selector.matchLabels.b]}
---
name: stateful-set-that-deletes-its-claims
story: Recreating this StatefulSet would delete its claims, and a value in it reads like Flux's trigger.
since: 27
steps:
- {do: apply, as: flux, object: &set {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: &spec {serviceName: a, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: c, image: i}]}}, volumeClaimTemplates: [{metadata: {name: d}, spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}}
- do: apply
  as: flux
  object: {<<: *set, spec: {<<: *spec, serviceName: b, volumeClaimTemplates: [{metadata: {name: d, annotations: {note: this is immutable field data}}, spec: *claim}]}}
  bare: {code: 422, error: Forbidden}
  guarded: {code: 403, error: [serviceName, volumeClaimTemplates, gitops-guard stuck], errorNot: 'is\simmutable|immutable\sfield'}
- do: apply
  as: flux
  object: {<<: *set, metadata: {name: a, annotations: {kustomize.toolkit.fluxcd.io/force: Enabled}}, spec: {<<: *spec, serviceName: b}}
  bare: {code: 422, error: Forbidden}
  guarded: {code: 403, error: [gitops-guard, serviceName]}
- do: apply
  as: flux
  object: {<<: *set, metadata: {name: a, annotations: {gitops-guard.io/allow-recreate: "true"}}, spec: {<<: *spec, serviceName: b}}
  bare: {code: 422, error: Forbidden}
  guarded: {code: 422, error: [gitops-guard, serviceName]}
---
name: strip-never-grants-an-old-role-to-new-subjects
story: Git narrows a role and widens the subjects. Keeping the role would hand it to them.
steps:
- {do: apply, as: flux, object: &binding {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a, annotations: {gitops-guard.io/mode: strip}}, roleRef: {kind: ClusterRole, name: admin}}}
- do: apply
  as: flux
  object: {<<: *binding, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: everyone}]}
  bare: {code: 422, error: roleRef}
  guarded: {code: 422, error: [gitops-guard, roleRef], absent: [/subjects]}
---
name: keep-rolling-update
story: The owner opts to drop the defaulted block that blocks a switch to Recreate.
steps:
- {do: apply, as: flux, object: &web {apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: {gitops-guard.io/keep: 'claim-size, rolling-update'}}, spec: &spec {selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {containers: [{name: c, image: i}]}}}}}
- do: apply
  as: flux
  object: {<<: *web, spec: {<<: *spec, strategy: {type: Recreate}}}
  bare: {code: 422, error: rollingUpdate}
  guarded: {warning: rollingUpdate, stored: {/spec/strategy: {type: Recreate}}}
---
name: stored-version-behind-a-conversion-webhook
story: The new webhook may not know the old version, so that version is not kept, and a migration is due.
steps:
- {do: apply, as: flux, object: &crd {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$NS.test}, spec: &spec {group: $NS.test, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [&v1 {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}}
- {do: apply, as: flux, object: {<<: *crd, spec: {<<: *spec, versions: [{<<: *v1, storage: false}, {<<: *v1, name: v2}]}}}
- do: apply
  as: flux
  object: {<<: *crd, spec: {<<: *spec, versions: [{<<: *v1, name: v2}], conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:17399/c'}}}}}
  bare: {code: 422, error: storedVersions}
  guarded: {code: 403, error: [migration is due, gitops-guard migrate things]}
---
name: keep-ca-bundle
story: The owner opts to keep an injected caBundle when the dummy in Git is sent over it.
since: 31
steps:
- &apply {do: apply, as: flux, object: &crd {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$NS.test, annotations: {gitops-guard.io/keep: ca-bundle}}, spec: {group: $NS.test, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}], conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:17399/c', caBundle: Cg==}}}}}}
- {do: patch, as: operator, wait: 1, object: {<<: *crd, spec: {conversion: {webhook: {clientConfig: {caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNpZ0F3SUJBZ0lVZklaTmZQNzRneXd6YklxWU9rYmNGdXBkbC8wd0NnWUlLb1pJemowRUF3SXcKRGpFTU1Bb0dBMVVFQXd3RGJHRmlNQjRYRFRJMk1USXlOVEV3TURVMU5sb1hEVE0yTVRJeU1qRXdNRFUxTmxvdwpEakVNTUFvR0ExVUVBd3dEYkdGaU1Ga3dFd1lIS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRW52OTFnM3VaCk1EQVM1V0hRYWNYMDc1RGt5aElzbkFBeUpaWHdMN2d0NmczT001TVo3R25SNmcrbVp1T2dCaVlmcERndkJkU08KY294ZWp3cWM2eWNsUHFOa01HSXdIUVlEVlIwT0JCWUVGSk1wQjYvZzcxVGlBdVZHRGd3Z1NLQ3kyMUswTUI4RwpBMVVkSXdRWU1CYUFGSk1wQjYvZzcxVGlBdVZHRGd3Z1NLQ3kyMUswTUE4R0ExVWRFd0VCL3dRRk1BTUJBZjh3CkR3WURWUjBSQkFnd0JvY0Vmd0FBQVRBS0JnZ3Foa2pPUFFRREFnTklBREJGQWlBQjhqN3JJRjdiaTFKS0h5NDMKYUxrQi80TGhWbHQ1aGF2eCt6UWhqcHdRYmdJaEFQQXhHU0lvOG0xRkprdmQyaVBFZ25janRDOHdBSndmd1IxNApud1I1WmRqdAotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==}}}}}}
- {<<: *apply, bare: {code: 422, error: caBundle}, guarded: {warning: caBundle, unchanged: [/spec/conversion]}}
---
name: immutable-field-leaves-an-adopted-manifest
story: Argo CD adopted a Job, and a commit removes a variable. That is a change, and not something that the cluster set.
steps:
- {do: create, as: admin, manager: Terraform,
   object: &adopted {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: a, env: [{name: DEBUG, value: '1'}]}]}}}}}
- {do: kubectl-apply, as: argo, object: *adopted}
- {do: kubectl-apply, as: argo,
   object: {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}}},
   bare: {error: field is immutable},
   guarded: {error: 'env cannot be changed'}}
---
name: named-port-joins-a-persons-unnamed-one
story: A partial manifest adds a metrics port to a Service that a person made. The serving port must stay.
steps:
- {do: create, as: human, object: {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: a}, ports: [{port: 80}]}}}
- {do: apply, as: flux, object: {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{name: metrics, port: 9090}]}},
   both: {error: 'name: Required value', code: 422, quiet: true}}
- {do: apply, as: flux, object: {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: a}, ports: [{name: http, port: 8080}]}},
   bare: {error: 'name: Required value', code: 422},
   guarded: {warning: left over, absent: [/spec/ports/1], stored: {/spec/ports/0/port: 8080}}}
