{{/* What the name of every object starts with. */}}
{{- define "scoring.name" -}}
{{- .Values.fullnameOverride | default .Release.Name -}}
{{- end }}

{{/* The labels that select one component's pods. Takes the root and the component. */}}
{{- define "scoring.selector" -}}
{{- $root := index . 0 -}}
app.kubernetes.io/name: scoring-worker
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* All labels of one component's objects. Takes the root and the component. */}}
{{- define "scoring.labels" -}}
{{- $root := index . 0 -}}
{{ include "scoring.selector" . }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The name, namespace and labels of one component's objects. Takes the root and the component. */}}
{{- define "scoring.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "scoring.name" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "scoring.labels" . | nindent 2 }}
{{- end }}

{{/* The `job` label of this release's metrics, and of its alerts. */}}
{{- define "scoring.job" -}}
{{ .Release.Namespace }}/{{ include "scoring.name" . }}-worker
{{- end }}

{{/* The user that `worker accounts` gives a role. Takes the root and the role. */}}
{{- define "scoring.defaultUser" -}}
{{- $namespace := (index . 0).Values.nats.namespace -}}
{{- if ne $namespace "scoring" }}{{ $namespace }}-{{ end }}{{ index . 1 }}
{{- end }}
