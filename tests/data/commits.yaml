# The objects of tests/suite/differential/twins.rs. Each value is merged into the manifest, lists item by item.
#
#   needs     an object to apply first
#   manifest  what Git always holds
#   parts     what Git holds at first, and commits remove
#   switch    two values that exclude each other; a commit goes from one to the other
#   operator  what an operator adds, besides a label and an annotation
#   fixed     the part of that which cannot be left out of a replace
#
# $NAME is unique to each object. $FILLER is too long for the annotation of a client-side apply, and short in the twin.
manifest:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: $NAME}
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
parts:
  - {spec: {minReadySeconds: 5}}
  - {spec: {template: {spec: {nodeSelector: {pool: a}}}}}
  - {spec: {template: {spec: {containers: [{name: c, securityContext: {capabilities: {add: [NET_ADMIN]}}}]}}}}
  - {spec: {template: {spec: {containers: [{name: c, env: [{name: DEBUG, value: "1"}]}]}}}}
  - {spec: {template: {spec: {containers: [{name: sidecar, image: b}]}}}}
switch:
  - {spec: {template: {spec: {containers: [{name: c, livenessProbe: {httpGet: {path: /, port: 80}}}]}}}}
  - {spec: {template: {spec: {containers: [{name: c, livenessProbe: {tcpSocket: {port: 80}}}]}}}}
operator: {spec: {template: {metadata: {annotations: {restarted: today}}}}}
---
manifest:
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: $NAME}
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
parts:
  - {spec: {template: {spec: {hostPID: true}}}}
  - {spec: {template: {spec: {tolerations: [{operator: Exists}]}}}}
  - {spec: {template: {spec: {volumes: [{name: host, hostPath: {path: /}}]}}}}
switch:
  - {spec: {template: {spec: {volumes: [{name: settings, configMap: {name: a}}]}}}}
  - {spec: {template: {spec: {volumes: [{name: settings, secret: {secretName: a}}]}}}}
operator: {spec: {template: {spec: {priorityClassName: high}}}}
---
manifest: {apiVersion: v1, kind: Service, metadata: {name: $NAME}, spec: {selector: {app: a}}}
parts:
  - {spec: {publishNotReadyAddresses: true}}
  - {spec: {ports: [{name: debug, port: 6060}]}}
switch:
  - {spec: {ports: [{name: http, port: 80}]}}
  - {spec: {ports: [{name: http, port: 8080}]}}
operator: {metadata: {finalizers: [a.test/balancer]}}
---
manifest: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: $NAME}, spec: {selector: {matchLabels: {app: a}}}}
parts: [{spec: {unhealthyPodEvictionPolicy: AlwaysAllow}}]
switch: [{spec: {minAvailable: 1}}, {spec: {maxUnavailable: 1}}]
operator: {metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: a, uid: a}]}}
---
manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: $FILLER, b: $FILLER}}
parts: [{data: {old: "1"}}, {binaryData: {older: YQ==}}]
operator: {data: {ca.crt: injected}}
---
manifest: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, data: {a: $FILLER, b: $FILLER}}
parts: [{data: {old: YQ==}}]
operator: {data: {ca.crt: Yg==}}
---
manifest:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: $NAME}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
operator: {metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes"}, finalizers: [kubernetes.io/pvc-protection]}}
fixed: {spec: {volumeName: $NAME}}
---
needs:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.twins.test}
  spec:
    group: twins.test
    scope: Namespaced
    names: {plural: widgets, kind: Widget}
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
                  public: {type: boolean}
                  zone: {type: string}
                  network: {type: object, additionalProperties: {type: string}}
                  users:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items: {type: object, required: [name], properties: {name: {type: string}}}
manifest: {apiVersion: twins.test/v1, kind: Widget, metadata: {name: $NAME}, spec: {size: 1, users: [{name: app}]}}
parts: [{spec: {public: true}}, {spec: {network: {subnet: a}}}, {spec: {users: [{name: guest}]}}]
operator: {spec: {zone: a}}
