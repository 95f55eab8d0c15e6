{{- if .Values.autoscaling.enabled }}
{{- $autoscaling := .Values.autoscaling }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "scoring.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "scoring.name" . }}-worker}
  minReplicaCount: {{ int $autoscaling.minReplicas }}
  maxReplicaCount: {{ int $autoscaling.maxReplicas }}
  triggers:
    # Any worker reports the whole backlog. The consumer's lag would not do, as that counts batches.
    - type: metrics-api
      metadata:
        url: http://{{ include "scoring.name" . }}-worker.{{ .Release.Namespace }}.svc:9464/metrics
        format: prometheus
        valueLocation: scoring_backlog
        targetValue: {{ int $autoscaling.lagThreshold | quote }}
{{- end }}
