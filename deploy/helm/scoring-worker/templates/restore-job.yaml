{{- if .Values.restore.file }}
{{- $operator := list . "operator" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "scoring.metadata" (list . "restore") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install
    # Before init, as a restore refuses servers that already have the streams.
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with (.Values.jobs).annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Somebody must read the log of a restore that fails, as it may have restored and then found faults.
  backoffLimit: 0
  template:
    metadata:
      {{- include "scoring.jobPodMetadata" (list . "restore") | nindent 6 }}
    spec:
      {{- include "scoring.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: restore
          {{- include "scoring.container" (list . .Values.backup.resources) | nindent 10 }}
          args:
            - restore
            - /backups/{{ .Values.restore.file }}
            - --replicas={{ int .Values.init.replicas }}
            {{- if .Values.restore.resume }}
            - --resume
            {{- end }}
          env:
            {{- include "scoring.connectionEnv" $operator | nindent 12 }}
          volumeMounts:
            - {name: backups, mountPath: /backups, readOnly: true}
            {{- include "scoring.connectionMount" $operator | nindent 12 }}
      volumes:
        - name: backups
          persistentVolumeClaim: {claimName: {{ quote .Values.backup.claim }}}
        {{- include "scoring.connectionVolume" $operator | nindent 8 }}
{{- end }}
