apiVersion: example.com/v1
kind: Widget
metadata:
  name: first
  namespace: shop
spec:
  colour: red
