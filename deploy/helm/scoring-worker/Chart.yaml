apiVersion: v2
name: scoring-worker
description: Workers that score guesses from NATS JetStream, for a NATS cluster that you already run
type: application
# Both are the version in Cargo.toml.
version: 0.2.0
appVersion: 0.2.0
# For the disruption budget's unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
keywords: [nats, jetstream, scoring]
