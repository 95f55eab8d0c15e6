{{- if .Values.init.enabled }}
{{- $operator := list . "operator" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "scoring.metadata" (list . "init") | nindent 2 }}
  annotations:
    # If init refuses a change, Helm stops before it touches a worker. It also migrates an older store, which
    # locks the old workers out until they are replaced. The Job stays, for its log, until the next.
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with (.Values.jobs).annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Each attempt waits a minute for the servers, so all three fit in Helm's five.
  backoffLimit: 2
  template:
    metadata:
      {{- include "scoring.jobPodMetadata" (list . "init") | nindent 6 }}
    spec:
      {{- include "scoring.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: init
          {{- include "scoring.container" (list . .Values.init.resources) | nindent 10 }}
          args:
            - init
            - --replicas={{ int .Values.init.replicas }}
            {{- if .Values.init.consumers }}
            - --consumers
            {{- end }}
            {{- range $name := list "ackWait" "horizon" "resultsHorizon" "archiveAfter" "maxGuessBytes" "maxResultBytes" }}
            {{- with get $.Values.init $name }}
            - --{{ kebabcase $name }}={{ . }}
            {{- end }}
            {{- end }}
          env:
            {{- include "scoring.connectionEnv" $operator | nindent 12 }}
          {{- with include "scoring.connectionMount" $operator }}
          volumeMounts:
            {{- . | nindent 12 }}
          {{- end }}
      {{- with include "scoring.connectionVolume" $operator }}
      volumes:
        {{- . | nindent 8 }}
      {{- end }}
{{- end }}
