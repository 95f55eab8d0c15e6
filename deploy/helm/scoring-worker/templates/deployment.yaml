{{- $worker := list . "worker" }}
{{- $annotations := deepCopy .Values.pods.annotations }}
{{- if not .Values.podMonitor.enabled }}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "scoring.metadata" $worker | nindent 2 }}
spec:
  {{- /* The autoscaler owns the count, and each upgrade would reset it. */}}
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "scoring.selector" $worker | nindent 6 }}
  # Two releases must not run together. Guesses wait in their stream until the new workers are up.
  strategy: {type: Recreate}
  template:
    metadata:
      {{- include "scoring.podMetadata" (append $worker $annotations) | nindent 6 }}
    spec:
      {{- include "scoring.pod" . | nindent 6 }}
      # A worker drains within 10 s of SIGTERM. It pulls its work, so it needs no preStop delay.
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "scoring.selector" $worker | nindent 14 }}
      containers:
        - name: worker
          {{- include "scoring.container" (list . .Values.worker.resources) | nindent 10 }}
          args: [run]
          env:
            {{- include "scoring.connectionEnv" $worker | nindent 12 }}
            - {name: SCORING_HTTP, value: ":9464"}
            {{- with .Values.worker.httpKeysSecret }}
            - name: SCORING_HTTP_KEYS
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: keys}
            {{- end }}
            {{- with .Values.worker.webhookSecret }}
            - name: SCORING_WEBHOOK
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: url}
            - name: SCORING_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: secret}
            {{- end }}
            - {name: SCORING_LOG_LEVEL, value: {{ quote .Values.worker.logLevel }}}
            - {name: SCORING_LOG_FORMAT, value: {{ quote .Values.worker.logFormat }}}
            {{- with .Values.worker.natsMonitors }}
            - {name: SCORING_NATS_MONITOR, value: {{ join "," . | quote }}}
            {{- end }}
            {{- with .Values.worker.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
          {{- with include "scoring.connectionMount" $worker }}
          volumeMounts:
            {{- . | nindent 12 }}
          {{- end }}
      {{- with include "scoring.connectionVolume" $worker }}
      volumes:
        {{- . | nindent 8 }}
      {{- end }}
