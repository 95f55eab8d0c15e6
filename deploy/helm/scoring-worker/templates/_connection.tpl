{{/*
How a container reaches NATS. Each of these takes the root and a role, `worker` or `operator`.

Files from Secrets are in one volume, which Kubernetes keeps up to date. A worker reads them again when it is
refused, so they can be rotated with no restart.
*/}}

{{- define "scoring.connectionEnv" -}}
{{- $nats := (index . 0).Values.nats -}}
{{- $login := get (index . 0).Values.logins (index . 1) -}}
- {name: NATS_URL, value: {{ quote $nats.url }}}
- {name: SCORING_NAMESPACE, value: {{ quote $nats.namespace }}}
{{- with $nats.jsDomain }}
- {name: NATS_JS_DOMAIN, value: {{ quote . }}}
{{- end }}
{{- if eq $login.method "password" }}
- {name: NATS_USER, value: {{ $login.user | default (include "scoring.defaultUser" .) | quote }}}
{{- end }}
{{- if has $login.method (list "password" "token") }}
- name: NATS_{{ upper $login.method }}
  valueFrom:
    secretKeyRef: {name: {{ quote $login.secret }}, key: {{ $login.key | default $login.method | quote }}}
{{- end }}
{{- if has $login.method (list "creds" "nkey") }}
- {name: NATS_{{ upper $login.method }}, value: /etc/scoring/login}
{{- end }}
{{- if $login.certificateSecret }}
- {name: NATS_CERT, value: /etc/scoring/tls.crt}
- {name: NATS_KEY, value: /etc/scoring/tls.key}
{{- end }}
{{- if $nats.tls.caSecret }}
- {name: NATS_CA, value: /etc/scoring/ca.crt}
{{- end }}
{{- if $nats.tls.first }}
- {name: NATS_TLS_FIRST, value: "true"}
{{- end }}
{{- end }}

{{/* The Secrets that a role needs as files. It may need none. */}}
{{- define "scoring.connectionFiles" -}}
{{- $login := get (index . 0).Values.logins (index . 1) -}}
{{- if has $login.method (list "creds" "nkey") }}
- secret:
    name: {{ quote $login.secret }}
    items: [{key: {{ $login.key | default $login.method | quote }}, path: login}]
{{- end }}
{{- with $login.certificateSecret }}
- secret:
    name: {{ quote . }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- with (index . 0).Values.nats.tls.caSecret }}
- secret:
    name: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

{{- define "scoring.connectionVolume" -}}
{{- with include "scoring.connectionFiles" . -}}
- name: connection
  projected:
    sources:
      {{- trim . | nindent 6 }}
{{- end }}
{{- end }}

{{- define "scoring.connectionMount" -}}
{{- if include "scoring.connectionFiles" . -}}
- {name: connection, mountPath: /etc/scoring, readOnly: true}
{{- end }}
{{- end }}
