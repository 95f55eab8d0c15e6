apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: scoring-worker
spec:
  scaleTargetRef: {name: scoring-worker}
  # Never zero: settlements and the API need a worker while no guess is waiting. The second covers an eviction.
  minReplicaCount: 2
  # The broker does most of the work for a guess, so it is the limit long before many workers are.
  maxReplicaCount: 8
  triggers:
    - type: nats-jetstream
      metadata:
        # The monitoring port, by way of the headless service: KEDA has to reach the consumer's leader.
        natsServerMonitoringEndpoint: nats-headless.nats.svc.cluster.local:8222
        # Under JWTs, this must be the account's public key.
        account: SCORING
        stream: SCORING_GUESSES
        consumer: workers
        # Guesses to a worker. Lag counts those in flight too, so keep this well above the 1,024 that one holds.
        lagThreshold: "5000"
