# Workers that lend their CPUs to the coordinator for an hour. Kubernetes starts and stops them; a
# batch that is on a pod when it goes is measured again on another. See docs/tuning.md.
# For Cortex-M targets, add qemu-system-arm to the image and lend `qemu`.
#
#   kubectl create secret generic ingot-worker --from-file=token --from-file=ca.pem
#   kubectl create -f tuning-workers.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: ingot-tuning-workers
spec:
  parallelism: 16
  backoffLimit: 32
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingot-worker}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: ingot:0.2.0
          # A worker that is told to stop exits with status 0, which completes the Job.
          command: [timeout, --preserve-status, 1h, ingot, worker, --device, host, --label, cluster]
          env:
            - {name: INGOT_SERVER, value: "grpcs://ingot-coordinator:7420"}
            - {name: INGOT_TOKEN_FILE, value: /etc/ingot-worker/token}
            - {name: INGOT_TLS_CA, value: /etc/ingot-worker/ca.pem}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Equal whole numbers let the kubelet give each pod cores of its own, for steady times.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          volumeMounts:
            - {name: credentials, mountPath: /etc/ingot-worker, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: credentials
          secret: {secretName: ingot-worker, defaultMode: 0440}
        - {name: scratch, emptyDir: {}}
