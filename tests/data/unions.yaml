# The unions that tests/suite/differential/leftovers.rs switches from one state to another.
#
#   in        a kind, or `pod` or `container` for each kind with a pod template and each list of containers
#   at        JSON pointers from there to the union
#   around    what the object needs besides, as a merge patch
#   states    values that are each valid alone; one with `gatedUntil` may be dropped before that release
#   since     the first release that has the field with no gate to turn on
#   removable whether to take the whole union out of the manifest after a repair
#   leftovers `never` if the API server must accept every switch by itself
in: container
at: [/livenessProbe, /readinessProbe, /startupProbe]
removable: true
states:
  - {exec: {command: [ready]}}
  - {httpGet: {path: /ready, port: 80}}
  - {tcpSocket: {port: 80}}
  - {grpc: {port: 80}}
---
in: container
at: [/lifecycle/postStart, /lifecycle/preStop]
removable: true
states:
  - {exec: {command: [drain]}}
  - {httpGet: {path: /drain, port: 80}}
  - {tcpSocket: {port: 80}}
  - {sleep: {seconds: 5}, gatedUntil: 34}
---
in: container
at: [/env/0]
states:
  - {name: A, value: plain}
  - {name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}
  - {name: A, valueFrom: {fileKeyRef: {volumeName: v, path: env, key: K}}, gatedUntil: 99}
---
in: container
at: [/env/0/valueFrom]
around: {env: [{name: A}]}
removable: true
states:
  - {fieldRef: {fieldPath: metadata.name}}
  - {resourceFieldRef: {resource: limits.cpu}}
  - {configMapKeyRef: {name: c, key: k}}
  - {secretKeyRef: {name: s, key: k}}
  - {fileKeyRef: {volumeName: v, path: env, key: K}, gatedUntil: 99}
---
in: container
at: [/ports]
states:
  - [{name: http, containerPort: 80}, {name: admin, containerPort: 90}]
  - [{name: http, containerPort: 8080}, {name: admin, containerPort: 9090}]
  - [{name: admin, containerPort: 90}, {name: http, containerPort: 81, protocol: UDP}]
---
in: container
at: [/ports]
leftovers: never
states:
  - [{containerPort: 80}]
  - [{containerPort: 8080}]
---
in: container
at: [/volumeMounts/0]
states:
  - {name: v, mountPath: /data, subPath: a}
  - {name: v, mountPath: /data, subPathExpr: $(A)}
---
in: container
at: [/envFrom/0]
leftovers: never
states:
  - {configMapRef: {name: c}}
  - {secretRef: {name: s}}
---
in: container
at: [/securityContext/seccompProfile]
states: [{type: RuntimeDefault}, {type: Localhost, localhostProfile: p}, {type: Unconfined}]
---
in: pod
at: [/securityContext/seccompProfile]
states: [{type: RuntimeDefault}, {type: Localhost, localhostProfile: p}, {type: Unconfined}]
---
in: container
at: [/securityContext/appArmorProfile]
since: 30
states: [{type: RuntimeDefault}, {type: Localhost, localhostProfile: p}, {type: Unconfined}]
---
in: pod
at: [/securityContext/appArmorProfile]
since: 30
states: [{type: RuntimeDefault}, {type: Localhost, localhostProfile: p}, {type: Unconfined}]
---
in: pod
at: [/resourceClaims/0]
since: 34
states:
  - {name: gpu, resourceClaimName: shared}
  - {name: gpu, resourceClaimTemplateName: own}
---
in: pod
at: [/volumes/0]
states:
  - {name: v, emptyDir: {}}
  - {name: v, persistentVolumeClaim: {claimName: data}}
  - {name: v, configMap: {name: c}}
  - {name: v, secret: {secretName: s}}
  - {name: v, hostPath: {path: /srv}}
  - {name: v, projected: {sources: [{secret: {name: s}}]}}
  - {name: v, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
  - {name: v, csi: {driver: disks.example.com}}
  - {name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
  - {name: v, nfs: {server: 127.0.0.1, path: /srv}}
  - {name: v, awsElasticBlockStore: {volumeID: a}}
  - {name: v, azureDisk: {diskName: a, diskURI: "https://127.0.0.1/a"}}
  - {name: v, azureFile: {secretName: s, shareName: a}}
  - {name: v, cephfs: {monitors: [127.0.0.1]}}
  - {name: v, cinder: {volumeID: a}}
  - {name: v, fc: {wwids: [a]}}
  - {name: v, flexVolume: {driver: a/b}}
  - {name: v, flocker: {datasetName: a}}
  - {name: v, gcePersistentDisk: {pdName: a}}
  - {name: v, gitRepo: {repository: a}}
  - {name: v, glusterfs: {endpoints: a, path: b}}
  - {name: v, iscsi: {targetPortal: 127.0.0.1, iqn: "iqn.2001-04.com.example:a", lun: 1}}
  - {name: v, photonPersistentDisk: {pdID: a}}
  - {name: v, portworxVolume: {volumeID: a}}
  - {name: v, quobyte: {registry: "127.0.0.1:1", volume: a}}
  - {name: v, rbd: {monitors: [127.0.0.1], image: a}}
  - {name: v, scaleIO: {gateway: a, system: b, volumeName: c, secretRef: {name: s}}}
  - {name: v, storageos: {volumeName: a}}
  - {name: v, vsphereVolume: {volumePath: a}}
  - {name: v, image: {reference: "data:1"}, gatedUntil: 99}
---
in: pod
at: [/volumes/0/fc]
around: {volumes: [{name: v}]}
states: [{wwids: [a]}, {targetWWNs: [b], lun: 1}]
---
in: pod
at: [/volumes/0/flocker]
around: {volumes: [{name: v}]}
states: [{datasetName: a}, {datasetUUID: b}]
---
in: Deployment
at: [/spec/strategy]
states:
  - {rollingUpdate: {maxSurge: 2}}
  - {type: Recreate}
  - {type: RollingUpdate}
  - {type: Recreate, rollingUpdate: null}
---
in: StatefulSet
at: [/spec/updateStrategy]
states:
  - {rollingUpdate: {partition: 1}}
  - {type: OnDelete}
  - {}
---
in: DaemonSet
at: [/spec/updateStrategy]
leftovers: never
states: [{type: RollingUpdate}, {type: OnDelete}]
---
in: Service
at: [/spec/ports]
around: {spec: {type: NodePort}}
states:
  - [{name: http, port: 80}, {name: admin, port: 90}]
  - [{name: http, port: 8080}, {name: admin, port: 90}]
  - [{name: http, port: 81, protocol: UDP}, {name: admin, port: 91}]
---
in: Service
at: [/spec/ports]
states: [[{port: 80}], [{port: 8080}]]
---
in: Service
at: [""]
states:
  - {spec: {type: ClusterIP}}
  - {spec: {type: LoadBalancer, loadBalancerSourceRanges: [127.0.0.0/8]}}
  - {spec: {type: NodePort}}
  - {spec: {type: LoadBalancer}, metadata: {annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 127.0.0.0/8}}}
  - {spec: {type: ExternalName, externalName: localhost}}
---
in: Service
at: [/spec]
leftovers: never
states:
  - {type: ClusterIP, sessionAffinity: ClientIP}
  - {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerClass: example.com/a, sessionAffinity: None}
  - {type: NodePort}
  - {type: ExternalName, externalName: localhost}
---
in: PodDisruptionBudget
at: [/spec]
states: [{minAvailable: 1}, {maxUnavailable: 0}]
---
in: Ingress
at: [/spec/defaultBackend]
states:
  - {service: {name: web, port: {number: 80}}}
  - {resource: {apiGroup: example.com, kind: Bucket, name: site}}
---
in: Ingress
at: [/spec/defaultBackend/service/port]
around: {spec: {defaultBackend: {service: {name: web}}}}
states: [{name: http}, {number: 80}]
---
in: Ingress
at: [/spec/rules/0/http/paths/0/backend/service/port]
around: {spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web}}}]}}]}}
leftovers: never
states: [{name: http}, {number: 80}]
---
in: IngressClass
at: [/spec/parameters]
states:
  - {kind: Settings, name: a, scope: Namespace, namespace: default}
  - {kind: Settings, name: a, scope: Cluster}
---
in: HorizontalPodAutoscaler
at: [/spec/metrics/0]
leftovers: never
states:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
  - {type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}}
  - {type: Pods, pods: {metric: {name: load}, target: {type: AverageValue, averageValue: "1"}}}
  - {type: External, external: {metric: {name: queue}, target: {type: Value, value: "1"}}}
  - {type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "1"}}}
---
in: CustomResourceDefinition
at: [/spec/conversion]
states:
  - {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/convert"}}}
  - {strategy: None}
---
in: CustomResourceDefinition
at: [/spec/conversion/webhook/clientConfig]
around: {spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1]}}}}
states: [{url: "https://127.0.0.1:1/convert"}, {service: {name: absent, namespace: default}}]
---
in: PriorityLevelConfiguration
at: [/spec/limited/limitResponse]
states: [{type: Queue, queuing: {queues: 8, handSize: 2}}, {type: Reject}]
---
in: APIService
at: [/spec]
states: [{caBundle: YnVuZGxl}, {insecureSkipTLSVerify: true}]
