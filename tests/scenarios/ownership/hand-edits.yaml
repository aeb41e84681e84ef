name: only-port-renumbered-by-hand
story: A person renumbered a Service's only port, and Helm 3's patch adds the chart's port beside it. Helm's entry in managedFields has shrunk to an empty list.
steps:
- {do: create, as: flux-helm,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: web, port: 3000}]}}}
- {do: patch, as: human,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: web, port: 80, targetPort: 3000}]}}}
- {do: json-patch, as: flux-helm, ops: [{op: add, path: /spec/ports/0, value: {name: web, port: 3000}}],
   object: {apiVersion: v1, kind: Service, metadata: {name: web}},
   bare: {error: 'Duplicate value: "web"', code: 422},
   guarded: {warning: left over from a hand edit by kubectl-edit, stored: {/spec/ports/0/port: 3000}, absent: [/spec/ports/1]}}
---
name: only-port-loses-its-name-by-hand
story: The hand edit also took the port's name away.
steps:
- {do: create, as: flux-helm,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: web, port: 3000}]}}}
- {do: patch, as: human,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}}
- {do: json-patch, as: flux-helm, ops: [{op: add, path: /spec/ports/0, value: {name: web, port: 3000}}],
   object: {apiVersion: v1, kind: Service, metadata: {name: web}},
   bare: {error: 'name: Required value', code: 422},
   guarded: {warning: left over from a hand edit by kubectl-edit, stored: {/spec/ports/0/port: 3000}, absent: [/spec/ports/1]}}
---
name: only-port-gets-a-name-by-hand
story: The chart's only port has no name, and the hand edit gave it one.
steps:
- {do: create, as: flux-helm,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 3000}]}}}
- {do: patch, as: human,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: web, port: 80}]}}}
- {do: json-patch, as: flux-helm, ops: [{op: add, path: /spec/ports/0, value: {port: 3000}}],
   object: {apiVersion: v1, kind: Service, metadata: {name: web}},
   bare: {error: 'name: Required value', code: 422},
   guarded: {warning: left over from a hand edit by kubectl-edit, stored: {/spec/ports/0/port: 3000}, absent: [/spec/ports/1]}}
---
name: partial-apply-adds-an-unnamed-port
story: A partial manifest adds a port with no name to a person's Service. The serving port must stay.
steps:
- {do: create, as: human,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: web, port: 80}]}}}
- {do: apply, as: flux,
   object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 9090}]}},
   both: {error: 'name: Required value', code: 422, unchanged: [/spec/ports]}}
---
name: only-source-swapped-by-hand
story: A person swapped a variable's source, so Helm's entry lists an empty valueFrom. Helm 3's patch adds the chart's source again.
steps:
- {do: create, as: flux-helm,
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: w, image: w, env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]}}}}}
- {do: json-patch, as: human, ops: [{op: replace, path: /spec/template/spec/containers/0/env/0/valueFrom, value: {configMapKeyRef: {name: c, key: k}}}],
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}}}
- {do: json-patch, as: flux-helm, ops: [{op: add, path: /spec/template/spec/containers/0/env/0/valueFrom/secretKeyRef, value: {name: s, key: k}}],
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}},
   bare: {error: more than one field, code: 422},
   guarded: {warning: left over from a hand edit by kubectl-edit, stored: {/spec/template/spec/containers/0/env/0/valueFrom/secretKeyRef/name: s},
             absent: [/spec/template/spec/containers/0/env/0/valueFrom/configMapKeyRef]}}
---
name: claim-mounted-by-hand
story: A person swaps an emptyDir for a claim. Dropping that would send the application's writes back to the emptyDir.
steps:
- {do: apply, as: argo,
   object: &git {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: w, image: w}], volumes: [{name: data, emptyDir: {}}]}}}}}
- {do: patch, as: human,
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]}}}}}
- {do: apply, as: argo, object: *git,
   both: {error: more than 1 volume type, unchanged: [/spec/template/spec/volumes/0/persistentVolumeClaim]}}
---
name: claim-mounted-by-hand-under-helm-3
story: The same, where Helm 3's patch adds the chart's emptyDir again.
steps:
- {do: create, as: flux-helm,
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: w, image: w}], volumes: [{name: data, emptyDir: {}}]}}}}}
- {do: json-patch, as: human, ops: [{op: replace, path: /spec/template/spec/volumes/0, value: {name: data, persistentVolumeClaim: {claimName: uploads}}}],
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}}}
- {do: json-patch, as: flux-helm, ops: [{op: add, path: /spec/template/spec/volumes/0/emptyDir, value: {}}],
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}},
   both: {error: more than 1 volume type, code: 422, unchanged: [/spec/template/spec/volumes]}}
---
name: other-source-mounted-by-hand
story: A person swaps a ConfigMap for a Secret. The sync undoes that, and the warning says so.
steps:
- {do: apply, as: flux,
   object: &git {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: w, image: w}], volumes: [{name: data, configMap: {name: c}}]}}}}}
- {do: json-patch, as: human, ops: [{op: replace, path: /spec/template/spec/volumes/0, value: {name: data, secret: {secretName: s}}}],
   object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: w}}}
- {do: apply, as: flux, object: *git,
   bare: {error: more than 1 volume type, code: 422},
   guarded: {warning: 'hand edit by kubectl-edit.*undoes that change', absent: [/spec/template/spec/volumes/0/secret]}}
