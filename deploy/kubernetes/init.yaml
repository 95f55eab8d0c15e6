# Creates or updates the streams, and migrates an older store, which workers may not do. It is safe to repeat.
apiVersion: batch/v1
kind: Job
metadata:
  name: scoring-init
spec:
  backoffLimit: 4
  # A Job cannot be changed, so it must be gone before a new image or setting is applied.
  ttlSecondsAfterFinished: 120
  template:
    metadata:
      labels: {app.kubernetes.io/name: scoring-init}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: init
          image: scoring-worker
          args: [init, --replicas, "3", --consumers]
          envFrom:
            - configMapRef: {name: scoring}
          env:
            - {name: NATS_USER, value: operator}
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: scoring-operator, key: password}
          # Only a migration needs more than a few MiB.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
