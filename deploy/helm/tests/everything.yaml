# Every object that the chart has, and every setting away from its default where that renders more.
image: {repository: scoring-worker, tag: test, pullSecrets: [pull]}
nats:
  url: tls://nats-0.nats:4222,tls://nats-1.nats:4222
  namespace: eu-1
  jsDomain: hub
  tls: {caSecret: authority, first: true}
logins:
  worker: {certificateSecret: worker-certificate}
  operator: {certificateSecret: operator-certificate, key: other-key}
worker:
  logLevel: debug
  httpKeysSecret: page-keys
  natsMonitors: ["http://nats-0.nats:8222", "http://nats-1.nats:8222"]
  extraEnv: [{name: SCORING_STUCK_AFTER, value: 1m}]
ingress: {enabled: true, className: nginx, host: scores.example.com, tlsSecret: scores-tls, annotations: {a: b}}
pods:
  labels: {team: games}
  annotations: {note: "true"}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: games, operator: Exists}]
  priorityClassName: games
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
jobs:
  annotations: {owner: operations}
  podAnnotations: {sidecar.istio.io/inject: "false", note: job}
disruptionBudget: {maxUnavailable: 25%}
init:
  ackWait: 20s
  horizon: 7d
  resultsHorizon: 30d
  archiveAfter: 1d
  maxGuessBytes: 20MiB
  maxResultBytes: none
autoscaling: {enabled: true, lagThreshold: 2000000}
podMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true, labels: {release: prometheus}}
backup: {enabled: true, claim: backups, keep: 2}
restore: {file: earlier.backup, resume: true}
