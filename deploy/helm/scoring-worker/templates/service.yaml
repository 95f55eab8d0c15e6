# For the status page, for KEDA, and for a Prometheus that finds workers by DNS, above all those that are not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "scoring.metadata" (list . "worker") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "scoring.selector" (list . "worker") | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
