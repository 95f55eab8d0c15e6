{{/* Refuses the mistakes that values.schema.json cannot see, or cannot put into plain words. It renders nothing. */}}

{{/* Helm leaves a subchart out whose condition is false, and so does not get here. */}}
{{- if and (hasKey .Values "enabled") (not .Values.enabled) }}
{{- fail "enabled is false, which takes effect only as the `condition` of a dependency in the parent's Chart.yaml" }}
{{- end }}

{{- if not .Values.image.repository }}
{{- fail "image.repository is not set; set it to where you pushed the image" }}
{{- end }}

{{- if not .Values.nats.url }}
{{- fail "nats.url is not set; set it to your servers, such as nats://nats.nats:4222" }}
{{- end }}

{{- if contains "@" .Values.nats.url }}
{{- fail "nats.url has a login in it, which anyone who can list pods would see; use logins and a Secret" }}
{{- end }}

{{/*
With a longer name, Kubernetes would cut the time off a backup pod's name, by which old backups are found.
A Service's name starts with a letter and has no dot.
*/}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,40}$" (include "scoring.name" .)) }}
{{- fail "the release's name must be at most 41 of a-z, 0-9 and -, starting with a letter; or set fullnameOverride" }}
{{- end }}

{{- range $name, $_ := (.Values.jobs).annotations }}
{{- if hasPrefix "helm.sh/hook" $name }}
{{- fail (printf "jobs.annotations has %s; leave it out, as the chart orders its jobs with those" $name) }}
{{- end }}
{{- end }}

{{- if and (.Values.ingress).enabled (not .Values.ingress.host) }}
{{- fail "ingress.host is not set; set it to the name that game services call" }}
{{- end }}

{{- if and (.Values.ingress).enabled (not .Values.worker.httpKeysSecret) }}
{{- fail "ingress.enabled needs worker.httpKeysSecret, as workers with no keys serve nobody on the network" }}
{{- end }}

{{- with .Values.autoscaling }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail "autoscaling.minReplicas is more than autoscaling.maxReplicas" }}
{{- end }}
{{- end }}

{{- if and .Values.alerts.enabled (not .Values.podMonitor.enabled) }}
{{- fail "alerts.enabled needs podMonitor.enabled, as the alerts select the metrics that it scrapes" }}
{{- end }}

{{- if and (or .Values.backup.enabled .Values.restore.file) (not .Values.backup.claim) }}
{{- fail "backup.claim is not set; create a PersistentVolumeClaim for the backups, and give its name" }}
{{- end }}
