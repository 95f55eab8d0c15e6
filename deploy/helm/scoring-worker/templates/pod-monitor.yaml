{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- $metadata := include "scoring.metadata" (list . "worker") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.podMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "scoring.selector" (list . "worker") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      # The alerts select this release's workers by it.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "scoring.job" . | quote }}}
{{- end }}
