# This manifest was copied from another cluster with `kubectl get -o yaml`, and still has its resourceVersion.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  resourceVersion: "7"
data:
  currency: EUR
