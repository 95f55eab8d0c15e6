{{- if (.Values.ingress).enabled }}
{{- $api := list . "api" }}
# Unlike the workers' own Service, this one leaves out those that are not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "scoring.metadata" $api | nindent 2 }}
spec:
  selector:
    {{- include "scoring.selector" (list . "worker") | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "scoring.metadata" $api | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # With no Secret, the controller uses its own certificate.
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: {{ if .Values.ingress.page }}/{{ else }}/v1{{ end }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "scoring.name" . }}-api
                port: {name: http}
{{- end }}
