apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: scoring-worker
spec:
  scaleTargetRef: {name: scoring-worker}
  # Never zero: it takes a worker to report the backlog, and to end games. The second covers an eviction.
  minReplicaCount: 2
  # The broker does most of the work for a guess, so it is the limit long before many workers are.
  maxReplicaCount: 8
  triggers:
    # Any worker reports the whole backlog. The consumer's lag would not do, as that counts batches.
    - type: metrics-api
      metadata:
        url: http://scoring-worker.scoring.svc:9464/metrics
        format: prometheus
        valueLocation: scoring_backlog
        # Guesses to a worker. The backlog counts those in flight too, so keep this well above what one holds.
        targetValue: "5000"
