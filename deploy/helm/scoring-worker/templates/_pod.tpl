{{/* The settings that every pod has. */}}
{{- define "scoring.pod" -}}
automountServiceAccountToken: false
# A Service's variables, such as SCORING_WORKER_PORT, could be taken for the worker's own.
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $setting := list "securityContext" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values.pods $setting }}
{{ dict $setting . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod's labels and annotations. Takes the root, the component, and the annotations. */}}
{{- define "scoring.podMetadata" -}}
{{- $pods := (index . 0).Values.pods -}}
labels:
  {{- merge (include "scoring.labels" . | fromYaml) $pods.labels | toYaml | nindent 2 }}
{{- with index . 2 }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The same for a job's pod. Takes the root and the component. */}}
{{- define "scoring.jobPodMetadata" -}}
{{- $values := (index . 0).Values -}}
{{- $annotations := merge (dict) (($values.jobs).podAnnotations | default dict) $values.pods.annotations -}}
{{- include "scoring.podMetadata" (append . $annotations) }}
{{- end }}

{{/* What no container needs, and so none gets. */}}
{{- define "scoring.noPrivileges" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The settings of each container that runs `worker`. Takes the root and the container's resources. */}}
{{- define "scoring.container" -}}
{{- $root := index . 0 -}}
{{- $image := $root.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
# So that `kubectl describe` shows why it failed.
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml (index . 1) | nindent 2 }}
{{ include "scoring.noPrivileges" $root }}
{{- end }}
