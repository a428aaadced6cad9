# The one daemon that runs the farm and writes tuning records. It compiles too.
apiVersion: v1
kind: Service
metadata:
  name: ingot-coordinator
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: ingot, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingot-coordinator
spec:
  serviceName: ingot-coordinator
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: ingot, app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingot, app.kubernetes.io/component: coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the pause below, drain_timeout and the last writes to the shared tier.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ingotd
          image: ingot:0.2.0
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: web, containerPort: 7421}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          # Kubernetes' own gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The Service needs a moment to stop sending calls here.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: config, mountPath: /etc/ingot, readOnly: true}
            - {name: cache, mountPath: /var/cache/ingot}
            - {name: data, mountPath: /var/lib/ingot}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: ingot}
              - secret: {name: ingot}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 64Gi}}
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 16Gi}}
