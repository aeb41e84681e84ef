# The objects of the differential test. $N is a number that is unique to each object.
#
#   needs     objects to apply first
#   admitted  the fields that the manifest, `with` a merge patch, `gains` once the API server acts on those objects
#   manifest  what Git holds
#   states    one object each: `with` is merged into the manifest, and then the cluster binds it to a `node`, sends a
#             `patch`, sets its `status`, or marks it `deleted`
#   extras    merge patches for the changes that editing one existing field cannot make
#   weight    how many turns each object gets in a round
manifest: {apiVersion: v1, kind: Service, metadata: {name: s$N}, spec: {selector: {app: a}, ports: [{name: a, port: 80}, {name: b, port: 81}]}}
weight: 2
states:
- {}
- {with: {spec: {clusterIP: None}}}
- {with: {spec: {clusterIP: None, selector: null, ipFamilyPolicy: SingleStack, ipFamilies: [IPv4]}}}
- {with: {spec: {clusterIP: 127.96.0.1$N, ipFamilyPolicy: PreferDualStack}}}
- {with: {spec: {type: NodePort, ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}}}
- {with: {spec: {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerClass: a.test/lb}}}
- {with: {spec: {type: LoadBalancer}}}
- {with: {spec: {type: ExternalName, externalName: a.test}}}
extras:
- spec: {clusterIP: None}
- spec: {clusterIP: ''}
- spec: {clusterIP: 127.96.0.9}
- spec: {clusterIPs: [127.96.0.9]}
- spec: {type: ExternalName, externalName: a.test}
- spec: {type: NodePort, externalName: null}
- spec: {type: LoadBalancer, externalName: null}
- spec: {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30009}
- spec: {type: LoadBalancer, loadBalancerClass: a.test/other}
- spec: {ipFamilies: [IPv6]}
- spec: {ipFamilies: [IPv4]}
- spec: {ipFamilies: [IPv4], ipFamilyPolicy: SingleStack}
- spec: {ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack}
---
manifest: {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: s$N}, spec: {controller: a.test/x, parameters: {kind: A, name: a}}}
---
manifest: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: s$N}, addressType: IPv4, endpoints: [], ports: [{port: 80}]}
---
manifest: {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 127.97.0.$N}, spec: {parentRef: {resource: services, namespace: default, name: a}}}
---
manifest: {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: s$N}, spec: {cidrs: [127.98.$N.0/24]}}
states: [{}, {with: {spec: {cidrs: [127.98.$N.0/24, 'fd00:98:$N::/112']}}}]
extras: [{spec: {cidrs: [127.98.$N.0/24, 'fd00:99::/112']}}, {spec: {cidrs: [127.99.0.0/24]}}]
---
needs:
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: grows}, provisioner: a.test/x, allowVolumeExpansion: true}
manifest: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: s$N}, spec: {accessModes: [ReadWriteOnce, ReadOnlyMany], resources: {requests: {storage: 2Gi}}}}
weight: 3
states:
- {}
- &bound {patch: {metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: pv, storageClassName: grows}}, status: {phase: Bound, capacity: {storage: 2Gi}}}
- {<<: *bound, with: {spec: {storageClassName: grows, resources: {requests: {storage: 4Gi}, limits: {storage: 5Gi}}}}}
- {with: {spec: {storageClassName: '', volumeName: pv, volumeMode: Block, selector: {matchLabels: {a: a}}}}}
- {with: {metadata: {annotations: {volume.beta.kubernetes.io/storage-class: grows}}}}
- {<<: *bound, with: {spec: {dataSource: {kind: PersistentVolumeClaim, name: a}}}}
- {with: {spec: {dataSourceRef: {apiGroup: a.test, kind: Backup, name: a}}}}
- {with: {spec: {dataSourceRef: {apiGroup: a.test, kind: Backup, name: a, namespace: other}}}}
- {with: {spec: {volumeAttributesClassName: gold}}}
- {<<: *bound, with: {spec: {volumeAttributesClassName: gold}}, status: {phase: Bound, capacity: {storage: 2Gi}, currentVolumeAttributesClassName: gold}}
extras:
- spec: {volumeName: other}
- spec: {volumeName: ''}
- spec: {storageClassName: grows}
- spec: {storageClassName: other}
- spec: {storageClassName: ''}
- spec: {volumeAttributesClassName: silver}
- spec: {volumeAttributesClassName: ''}
- spec: {selector: {}}
- spec: {resources: {requests: {cpu: '1'}}}
- spec: {resources: {requests: {storage: 3Gi}}}
- spec: {dataSource: {kind: PersistentVolumeClaim, name: a}}
- spec: {dataSource: {apiGroup: a.test, kind: Backup, name: a}}
- spec: {dataSourceRef: {apiGroup: a.test, kind: Backup, name: b, namespace: other}}
- spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: a}}
- {metadata: {annotations: {volume.beta.kubernetes.io/storage-class: null}}, spec: {storageClassName: grows}}
- metadata: {annotations: {volume.beta.kubernetes.io/storage-class: grows}}
---
manifest: {apiVersion: v1, kind: PersistentVolume, metadata: {name: s$N}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: a.test, volumeHandle: h, volumeAttributes: {a: a}}}}
weight: 2
states:
- {}
- patch: {spec: {claimRef: {name: a, namespace: default, uid: u}, csi: {controllerExpandSecretRef: {name: a, namespace: a}}, nodeAffinity: &beta {required: {nodeSelectorTerms: [{matchExpressions: [{key: failure-domain.beta.kubernetes.io/zone, operator: In, values: [a, b]}]}]}}}}
  status: {phase: Bound}
- {with: {spec: {csi: null, hostPath: {path: /a}, nodeAffinity: *beta, mountOptions: null}}}
- {with: {spec: {volumeAttributesClassName: gold}}}
extras:
- spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]}]}}}
- spec: {csi: {controllerExpandSecretRef: {name: b, namespace: a}}}
- spec: {csi: {nodeExpandSecretRef: {name: b, namespace: a}}}
- spec: {csi: null, hostPath: null, nfs: {server: a, path: /a}}
- spec: {volumeAttributesClassName: silver}
- spec: {storageClassName: other, mountOptions: [ro]}
---
manifest: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s$N}, provisioner: a.test/x, parameters: {a: a, b: b}, reclaimPolicy: Retain, mountOptions: [a, b]}
states: [{}, {with: {parameters: null, volumeBindingMode: WaitForFirstConsumer}}]
extras: [{parameters: {c: c}}, {parameters: {}}, {allowVolumeExpansion: true}]
---
manifest: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: s$N}, driverName: a.test, parameters: {a: a, b: b}}
---
manifest: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: s$N}, spec: {attachRequired: false, podInfoOnMount: true, fsGroupPolicy: File, storageCapacity: true, volumeLifecycleModes: [Persistent, Ephemeral]}}
weight: 2
---
manifest: {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: s$N}, spec: {drivers: [{name: a.test, nodeID: a, topologyKeys: [a, b], allocatable: {count: 2}}, {name: b.test, nodeID: b}]}}
---
manifest: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: s$N}, storageClassName: a, capacity: 1Gi, nodeTopology: {matchLabels: {a: a}}}
---
manifest: {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: s$N}, spec: {attacher: a.test, nodeName: a, source: {persistentVolumeName: a}}}
---
manifest: &workload {apiVersion: apps/v1, kind: Deployment, metadata: {name: s$N}, spec: {selector: {matchLabels: {a: a, b: b}}, template: {metadata: {labels: {a: a, b: b, c: c}}, spec: {containers: [{name: c, image: 'i:1'}]}}}}
states:
- {}
- {with: {spec: {selector: {matchExpressions: [{key: c, operator: In, values: [c, d]}, {key: e, operator: DoesNotExist}]}}}}
- {with: {kind: ReplicaSet}}
- {with: {kind: DaemonSet}}
extras:
- spec: {selector: {matchExpressions: []}}
- spec: {selector: {matchLabels: {a: z}}, template: {metadata: {labels: {a: z}}}}
- spec: {selector: {matchLabels: {b: null}}, template: {metadata: {labels: {b: null}}}}
- spec: {selector: {matchExpressions: null, matchLabels: {e: e}}, template: {metadata: {labels: {c: null, e: e}}}}
---
manifest:
  apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: s$N}
  spec:
    serviceName: a
    revisionHistoryLimit: 3
    selector: {matchLabels: {a: a}}
    template: {metadata: {labels: {a: a}}, spec: {containers: [{name: c, image: 'i:1'}]}}
    volumeClaimTemplates:
    - {metadata: {name: a, labels: {a: a}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
    - {metadata: {name: b}, spec: {accessModes: [ReadWriteOnce], storageClassName: a, volumeAttributesClassName: a, resources: {requests: {storage: 2Gi}}}}
weight: 3
states: [{}, {with: {spec: {podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}}}]
extras: [{spec: {replicas: 3, minReadySeconds: 1, ordinals: {start: 1}}}, {spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}}]
---
manifest: {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: s$N}, revision: 1, data: {a: a, b: [1, 2]}}
---
manifest:
  apiVersion: batch/v1
  kind: Job
  metadata: {name: s$N}
  spec:
    template:
      metadata: {labels: {a: a}}
      spec:
        restartPolicy: Never
        nodeSelector: {a: a}
        containers: [{name: c, image: 'i:1', args: [a, b], env: [{name: A, value: '1'}, {name: B, value: 1k}], resources: {requests: {cpu: 100m, memory: 1Gi}}}]
weight: 4
states:
- {}
- {with: {spec: {suspend: true}}}
- {with: {spec: {suspend: true}}, status: {startTime: '2020-01-01T00:00:00Z'}}
- {with: {spec: {manualSelector: true, selector: {matchLabels: {a: a}}, parallelism: 2}}}
- with:
    spec:
      {completionMode: Indexed, completions: 2, parallelism: 2, backoffLimitPerIndex: 1, managedBy: a.test/queue,
       successPolicy: {rules: [{succeededCount: 1}]}, podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [1, 2]}}]}}
- with: &gated
    spec:
      template:
        spec:
          hostUsers: false
          hostnameOverride: a
          resources: {limits: {cpu: '1'}}
          securityContext: {supplementalGroupsPolicy: Strict, seLinuxChangePolicy: Recursive, appArmorProfile: {type: RuntimeDefault}}
          initContainers: [{name: i, image: 'i:1', restartPolicy: Always}]
extras:
- *gated
- spec: {completions: 3, parallelism: 3}
- spec: {completions: 3}
- spec: {parallelism: 3}
- spec: {suspend: false, backoffLimit: 1, ttlSecondsAfterFinished: 9, activeDeadlineSeconds: 9}
- spec: {manualSelector: true}
- spec: {managedBy: a.test/other}
- spec: {backoffLimitPerIndex: 2}
- spec: {successPolicy: {rules: [{succeededCount: 2}]}}
- spec: {podFailurePolicy: {rules: [{action: Count, onExitCodes: {operator: In, values: [3]}}]}}
- spec: {template: {metadata: {annotations: {a: a}}}}
- spec: {template: {spec: {tolerations: [{key: a, operator: Exists}], schedulingGates: [{name: a}]}}}
- spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}}}
- spec: {template: {spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}}}}
- spec: {template: {spec: {affinity: {}}}}
- spec: {template: {spec: {containers: [{name: c, image: 'i:1', lifecycle: {stopSignal: SIGTERM, preStop: {sleep: {seconds: 1}}}}]}}}
- spec: {template: {spec: {hostUsers: true}}}
- spec: {template: {spec: {hostnameOverride: b}}}
- spec: {template: {spec: {resources: {limits: {memory: 4Gi}}}}}
- spec: {template: {spec: {resourceClaims: [{name: a, resourceClaimName: a}]}}}
- spec: {template: {spec: {securityContext: {supplementalGroupsPolicy: Merge}}}}
- spec: {template: {spec: {volumes: [{name: v, image: {reference: 'i:1'}}]}}}
- spec: {template: {spec: {volumes: [{name: v, emptyDir: {}}]}}}
---
needs:
- {apiVersion: v1, kind: Namespace, metadata: {name: pods}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: pods}, imagePullSecrets: [{name: pull}]}
- {apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: pods}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 100m}}, scheduling: {nodeSelector: {runtime: kata}, tolerations: [{key: kata, operator: Exists}]}}
admitted: {with: {spec: {runtimeClassName: kata}}, gains: [/spec/overhead, /spec/imagePullSecrets, /spec/containers/0/resources/limits]}
manifest:
  apiVersion: v1
  kind: Pod
  metadata: {name: s$N, namespace: pods}
  spec:
    containers: [{name: c, image: 'i:1', env: [{name: A, value: '1'}], resources: {requests: {cpu: 100m}}, volumeMounts: [{name: v, mountPath: /v}]}, {name: d, image: 'i:1'}]
    initContainers: [{name: i, image: 'i:1'}]
    volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}]
weight: 4
states:
- {node: a}
- {node: a, with: {spec: {runtimeClassName: kata}}}
- {with: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: runtime/default}}, spec: {activeDeadlineSeconds: 9, tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]}}}
- {with: {spec: {schedulingGates: [{name: a}, {name: b}], nodeSelector: {a: a}}}}
- {since: 34, with: {spec: {resources: {limits: {cpu: '2', memory: 4Gi}}}}}
extras:
- spec: {resources: null}
- spec: {resources: {limits: {cpu: '3'}}}
- spec: {nodeName: b}
- spec: {nodeSelector: {b: b}}
- spec: {activeDeadlineSeconds: 5}
- spec: {terminationGracePeriodSeconds: 1}
- spec: {schedulingGates: [{name: c}]}
- spec: {tolerations: [{key: b, operator: Exists}]}
- spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}
- spec: {affinity: {}}
- spec: {hostnameOverride: b}
- spec: {hostUsers: true}
- spec: {initContainers: [{name: i, image: 'i:latest'}]}
- metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/d: unconfined}}
---
manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: s$N, finalizers: [a.test/a]}, data: {a: a, b: b}, binaryData: {c: b25l}}
states: [{}, {with: {immutable: true}}, {patch: {immutable: true, data: {d: d}}}, {deleted: true}]
extras:
- {data: {e: e}}
- {immutable: true}
- {immutable: false}
- metadata: {finalizers: [a.test/a, a.test/b]}
- metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}
- metadata: {deletionGracePeriodSeconds: 5}
- metadata: {creationTimestamp: '2020-01-01T00:00:00Z', generation: 7}
---
manifest: {apiVersion: v1, kind: Secret, metadata: {name: s$N}, type: a.test/a, data: {a: b25l}, stringData: {b: b}}
states: [{}, {with: {immutable: true}}, {patch: {immutable: true}}, {with: {type: kubernetes.io/basic-auth, stringData: {password: a}}}]
extras: [{stringData: {a: one}}, {stringData: {c: c}}, {type: Opaque, stringData: {password: null}}]
---
manifest: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: s$N}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: a}, {kind: User, name: b}]}
states: [{}, {with: {kind: ClusterRoleBinding}}]
---
manifest: {apiVersion: v1, kind: ResourceQuota, metadata: {name: s$N}, spec: {hard: {pods: 1k}, scopes: [BestEffort, Terminating]}}
extras: [{spec: {scopes: [BestEffort, Terminating, BestEffort]}}, {spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}}]
---
manifest: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: s$N}, value: 5, preemptionPolicy: Never, description: a}
---
manifest: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: s$N}, handler: a, overhead: {podFixed: {cpu: 100m}}}
---
manifest: {apiVersion: v1, kind: Node, metadata: {name: s$N, labels: {a: a}}}
states: [{}, {patch: {spec: {podCIDR: 127.1.0.0/24, providerID: 'test://a'}}}, {with: {spec: {podCIDRs: [127.1.0.0/24, 'fd00:1::/64']}}}]
extras: [{spec: {podCIDR: 127.2.0.0/24}}, {spec: {podCIDRs: [127.1.0.0/24, 'fd00:1::/64']}}, {spec: {providerID: 'test://b'}}, {spec: {externalID: a}}]
---
manifest: {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: s$N}, eventTime: '2020-01-01T00:00:00.000000Z', note: a, action: a, reason: A, type: Normal, reportingController: a.test/a, reportingInstance: a, regarding: {namespace: default}}
extras: [{note: b}]
---
manifest: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: s$N}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
extras: [{spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, tolerations: [{operator: Exists}]}}]}}}]
---
manifest: {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: s$N}, spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}}
---
manifest: {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s$N}, spec: {driver: a.test, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}}
---
manifest: {apiVersion: certificates.k8s.io/v1beta1, kind: ClusterTrustBundle, metadata: {name: 'a.test:a:s$N'}, spec: {signerName: a.test/a, trustBundle: "-----BEGIN CERTIFICATE-----\nMIHsMIGfoAMCAQICFAF/QAInkBAk8znMRWRjAVAbmleJMAUGAytlcDAMMQowCAYD\nVQQDDAFhMB4XDTI2MTIyNjA3NDM1NVoXDTM2MTIyMzA3NDM1NVowDDEKMAgGA1UE\nAwwBYTAqMAUGAytlcAMhAFDuxUPXAOONAHlWcsSCK9FJppihr64YTLoc0CvXtOko\noxMwETAPBgNVHRMBAf8EBTADAQH/MAUGAytlcANBAJ1uM4QUVtfmB9jOxPdDUlYw\nW24dzEW2+pmevWl+StngAIv3Clvr3yVr5aOlx2XVs9Hyg0IW4BfNl9kBfTuB/AY=\n-----END CERTIFICATE-----\n"}}
---
manifest: {apiVersion: storagemigration.k8s.io/v1alpha1, kind: StorageVersionMigration, metadata: {name: s$N}, spec: {resource: {group: apps, version: v1, resource: deployments}}}
---
manifest:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.s$N.test}
  spec: {group: s$N.test, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [&v1 {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
weight: 2
states:
- {}
- {patch: {spec: {versions: [{<<: *v1, storage: false}, {<<: *v1, name: v2}]}}}
extras:
- spec: {versions: [{<<: *v1, name: v2}]}
- spec: {versions: [{<<: *v1, name: v1beta1}]}
- spec: {versions: [{<<: *v1, storage: false, served: false}, {<<: *v1, name: v2}]}
- spec: {names: {singular: other, shortNames: [o]}}
- spec: {scope: Cluster}
---
needs:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {plural: widgets, kind: Widget}
    versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {id: &fixed {type: string, maxLength: 32, x-kubernetes-validations: &same [{rule: self == oldSelf, message: frozen}]}}}
            spec:
              type: object
              x-kubernetes-validations:
              - {rule: '!has(oldSelf.zone) || has(self.zone)', message: frozen}
              - {rule: '!has(oldSelf.node__dash__id) || (has(self.node__dash__id) && self.node__dash__id == oldSelf.node__dash__id)', message: frozen}
              properties:
                zone: *fixed
                node-id: &text {type: string, maxLength: 32}
                class: {<<: *fixed, default: a}
                maybe: {<<: *fixed, nullable: true}
                host: {<<: *text, x-kubernetes-validations: [{rule: 'oldSelf == "" || self == oldSelf', message: frozen}]}
                size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: only grows}]}
                period: {<<: *fixed, format: duration}
                ids: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: integer}, x-kubernetes-validations: *same}
                order: {type: array, maxItems: 9, items: *text, x-kubernetes-validations: *same}
                tags: {type: object, maxProperties: 9, additionalProperties: *fixed}
                disks: &disks {type: array, maxItems: 9, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id], items: {type: object, required: [id], properties: {id: *text, kind: *fixed}}}
                machine:
                  type: object
                  x-kubernetes-validations: *same
                  properties: {a: *text, b: *text, c: *text, ratio: {type: number}, since: {<<: *text, format: date-time}, disks: *disks}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-validations: *same}
manifest:
  apiVersion: example.com/v1
  kind: Widget
  metadata: {name: s$N}
  spec:
    {size: 1, class: b, maybe: a, period: 1h, ids: [1, 2], order: [a, b], tags: {a: a, b: b}, disks: &pair [{id: a, kind: a}, {id: b, kind: b}],
     machine: {a: a, ratio: 1, since: '2020-01-01T00:00:00Z', disks: *pair}, free: {a: a}}
weight: 8
states:
- {with: {spec: {zone: a, node-id: a, host: ''}}}
- {patch: {spec: {zone: a, node-id: a, host: a}}, status: {id: a}}
extras:
- spec: {host: ''}
- spec: {host: b}
- spec: {zone: ''}
- spec: {machine: {a: null, b: a}}
- spec: {machine: {c: c}}
- spec: {machine: {unknown: a}}
- spec: {machine: {ratio: 1.0}}
- spec: {free: {b: b}}
- spec: {free: {a: null, b: a}}
- spec: {disks: [{id: c, kind: c}, {id: a, kind: a}]}
- spec: {tags: {c: c}}
- status: {id: b}
