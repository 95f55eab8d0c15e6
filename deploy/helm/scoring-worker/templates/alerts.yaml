{{/*
files/alerts.yml is a link to deploy/prometheus/alerts.yml, and `helm package` copies what it points to.

Those rules assume that Prometheus scrapes one fleet. Here each metric gets a selector for this release's job, so that
a healthy fleet cannot hide the trouble of another.
*/}}
{{- if .Values.alerts.enabled }}
{{- $file := .Files.Get "files/alerts.yml" | fromYaml }}
{{- if not $file.groups }}
{{- fail "files/alerts.yml has no rules; use a packaged chart, or a clone that has symbolic links" }}
{{- end }}

{{- $job := include "scoring.job" . }}
{{- $unknown := .Values.alerts.without }}
{{- range $group := $file.groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- $unknown = without $unknown $rule.alert }}
    {{- if not (has $rule.alert $.Values.alerts.without) }}
      {{- /* Give every metric a selector, and then join it to the one that the metric may have had. */}}
      {{- $expr := regexReplaceAll `\bscoring_\w+` $rule.expr (printf `${0}{job="%s"}` $job) | replace "}{" "," }}
      {{- $labels := merge (dict "job" $job "namespace" $.Release.Namespace) $rule.labels }}
      {{- $kept = append $kept (merge (dict "expr" $expr "labels" $labels) $rule) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "alerts.without has %s, which is not the name of an alert" (first .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "scoring.metadata" (list . "worker") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.alerts.labels) | toYaml | nindent 2 }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}
