{{/* A backup never replaces a file, so each attempt is named after its pod. */}}
{{- define "scoring.podNameEnv" -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- end }}

{{- if .Values.backup.enabled }}
{{- $backup := .Values.backup }}
{{- $operator := list . "operator" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "scoring.metadata" (list . "backup") | nindent 2 }}
spec:
  schedule: {{ quote $backup.schedule }}
  timeZone: {{ quote $backup.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    {{- with (.Values.jobs).annotations }}
    metadata:
      annotations:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: {{ int $backup.timeoutSeconds }}
      template:
        metadata:
          {{- include "scoring.jobPodMetadata" (list . "backup") | nindent 10 }}
        spec:
          {{- include "scoring.pod" . | nindent 10 }}
          restartPolicy: Never
          # Each step starts only if the one before has succeeded. The last must be under `containers`.
          initContainers:
            - name: backup
              {{- include "scoring.container" (list . $backup.resources) | nindent 14 }}
              args: [backup, /backups/$(POD_NAME).backup]
              env:
                {{- include "scoring.podNameEnv" . | nindent 16 }}
                {{- include "scoring.connectionEnv" $operator | nindent 16 }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                {{- include "scoring.connectionMount" $operator | nindent 16 }}
          {{- if not $backup.keep }}
          containers:
          {{- end }}
            - name: verify
              {{- include "scoring.container" (list . $backup.resources) | nindent 14 }}
              args: [backup, --verify, /backups/$(POD_NAME).backup]
              env:
                {{- include "scoring.podNameEnv" . | nindent 16 }}
              volumeMounts:
                - {name: backups, mountPath: /backups, readOnly: true}
          {{- if $backup.keep }}
          containers:
            - name: prune
              image: {{ quote $backup.pruneImage }}
              command:
                - sh
                - -c
                - |
                  {{- .Files.Get "files/prune.sh" | trim | nindent 18 }}
                - prune.sh
              args:
                - /backups
                - {{ include "scoring.name" . }}-backup
                - {{ int $backup.keep | quote }}
                - $(POD_NAME).backup
              env:
                {{- include "scoring.podNameEnv" . | nindent 16 }}
              resources:
                requests: {cpu: 10m, memory: 16Mi}
                limits: {memory: 64Mi}
              {{- include "scoring.noPrivileges" . | nindent 14 }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
          {{- end }}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ quote $backup.claim }}}
            {{- include "scoring.connectionVolume" $operator | nindent 12 }}
{{- end }}
