# What clients call. Each command opens a connection of its own, so balancing those is enough.
apiVersion: v1
kind: Service
metadata:
  name: ingot
spec:
  selector: {app.kubernetes.io/name: ingot}
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingot
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ingot}
