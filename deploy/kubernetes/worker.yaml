apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoring-worker
spec:
  # No `replicas`: the autoscaler owns it, and each apply would reset it.
  selector:
    matchLabels: {app.kubernetes.io/name: scoring-worker}
  # Two releases must not run together. Guesses wait in their stream until the new workers are up.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scoring-worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A worker drains within 10 s of SIGTERM. It pulls its work, so it needs no preStop delay.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: scoring-worker}
      containers:
        - name: worker
          image: scoring-worker
          envFrom:
            - configMapRef: {name: scoring}
          env:
            - {name: NATS_USER, value: worker}
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: scoring-worker, key: password}
            # Without this Secret, only `kubectl port-forward` gets the page.
            - name: SCORING_HTTP_KEYS
              valueFrom:
                secretKeyRef: {name: scoring-http, key: keys, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          # Fails for a stuck worker and not for a broker outage, which therefore restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 3
          # Fails a rollout whose workers cannot consume and store.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Scoring takes under 64 MiB, and cached boards about 150 more. A CPU limit would only add latency.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# For the status page, for KEDA, and for Prometheus to find every worker by DNS, above all those that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: scoring-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: scoring-worker}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scoring-worker
spec:
  maxUnavailable: 1
  # In a broker outage no worker is ready, and that must not block draining a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: scoring-worker}
