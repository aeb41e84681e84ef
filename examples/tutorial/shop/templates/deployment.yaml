apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {{ toJson .Values.labels }}
  template:
    metadata:
      labels: {{ toJson .Values.labels }}
    spec:
      containers:
        - name: web
          image: registry.example.com/shop:1.0.0
          envFrom:
            - secretRef: {name: password}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
