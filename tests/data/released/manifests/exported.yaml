apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  resourceVersion: "41"
  uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de001
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings","resourceVersion":"40"}}
  managedFields:
    - {manager: kubectl, operation: Update, apiVersion: v1}
data:
  colour: red
---
apiVersion: batch/v1
kind: Job
metadata:
  name: import
  namespace: shop
spec:
  selector:
    matchLabels:
      batch.kubernetes.io/controller-uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de002
  template:
    metadata:
      labels:
        batch.kubernetes.io/controller-uid: 0b0f6a3e-5a53-4c0c-9d57-3f0a1c1de002
    spec:
      restartPolicy: Never
      containers:
        - {name: import, image: import:1}
