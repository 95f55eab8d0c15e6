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
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: {{ quote $autoscaling.monitoringEndpoint }}
        useHttps: {{ quote $autoscaling.useHttps }}
        account: {{ $autoscaling.account | default (include "scoring.defaultAccount" .) | quote }}
        stream: {{ printf "%s_GUESSES" (upper .Values.nats.namespace) | quote }}
        consumer: workers
        lagThreshold: {{ int $autoscaling.lagThreshold | quote }}
{{- end }}
