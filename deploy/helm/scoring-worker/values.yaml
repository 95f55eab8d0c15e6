# The chart's settings, with their defaults. You must set image.repository and nats.url.
# docs/deploy.md, in the project's repository, has the steps.

# What the names of the chart's objects start with. The default is the release's name.
fullnameOverride: ""

image:
  # Where you pushed the image.
  repository: ""
  # The default is the chart's version. To pin a digest, write TAG@sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

nats:
  # One URL, or several separated by commas. Credentials go under `logins`.
  url: ""
  # The prefix of all subjects and streams. Install one release for each namespace.
  namespace: scoring
  # The hub's JetStream domain, if `url` is a leaf node.
  jsDomain: ""
  tls:
    # A Secret whose ca.crt is the private authority that signed the servers' certificates.
    caSecret: ""
    # For servers that have handshake_first.
    first: false

# You create the Secrets. Workers log in as `worker`, and the init, backup and restore jobs as `operator`.
logins:
  worker:
    # password, token, creds (a creds file), nkey (a seed), or none.
    method: password
    # For a password. The default is the user that `worker accounts` gives this role in this namespace.
    user: ""
    secret: scoring-worker
    # The entry in that Secret. The default is the method's name.
    key: ""
    # For mutual TLS: a Secret with tls.crt and tls.key.
    certificateSecret: ""
  operator:
    method: password
    user: ""
    secret: scoring-operator
    key: ""
    certificateSecret: ""

worker:
  # Not used with autoscaling.
  replicas: 2
  logLevel: info
  logFormat: json
  # The servers' monitoring URLs, such as http://nats-0.nats-headless.nats:8222, for a warning before one is full.
  natsMonitors: []
  # A Secret whose entry `keys` has the keys for the API and the page, as name:scope:key, separated by commas or lines.
  # With none, only `kubectl port-forward` gets either.
  httpKeysSecret: ""
  # A Secret whose entries `url` and `secret` say where settled games' transfers are posted, and how they are signed.
  webhookSecret: ""
  # More variables, in Kubernetes' own form, such as OTEL_EXPORTER_OTLP_ENDPOINT.
  extraEnv: []
  # Games take up to two thirds of the limit, which holds one of 500,000 players. A CPU limit would only add latency.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 384Mi}

# Serves the HTTP API over TLS. It needs worker.httpKeysSecret.
ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with tls.crt and tls.key.
  tlsSecret: ""
  # Serves the page too, and with it /metrics and the probes, which need no key.
  page: false
  annotations: {}

# These apply to every pod, the jobs' too.
pods:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Every container also has a read-only root and no capabilities.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    # Lets the backup job write to its volume.
    fsGroup: 65532
    # Otherwise each mount would open the earlier backups to the group.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}

# These apply to the init, backup and restore jobs alone.
jobs:
  # For each Job itself.
  annotations: {}
  # For their pods, over pods.annotations. A mesh's sidecar can keep a job from ending, and these can turn it off.
  podAnnotations: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Runs `worker init` before each install and upgrade, as workers may not create or change streams, or migrate.
init:
  enabled: true
  # How many servers hold each stream. Use 1 for a single server.
  replicas: 3
  # Creates the consumers `payments` and `reader`. If you remove one, turn this off, or an upgrade brings it back.
  consumers: true
  # Each of these is a flag of `worker init`. An empty one leaves the streams' setting as it is.
  # Durations, such as 7d. All but ackWait also take `none`, and archiveAfter takes `0s`.
  ackWait: ""
  horizon: ""
  resultsHorizon: ""
  archiveAfter: ""
  # Sizes, such as 20GiB, or `none`.
  maxGuessBytes: ""
  maxResultBytes: ""
  # Only a migration needs more than a few MiB.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

# Needs KEDA 2.14 or later, which reads scoring_backlog from the workers' port 9464.
autoscaling:
  enabled: false
  # Never zero: it takes a worker to report the backlog, and to end games. The second covers an eviction.
  minReplicas: 2
  # The broker does most of the work for a guess, so it is the limit long before many workers are.
  maxReplicas: 8
  # Guesses to a worker. The backlog counts those in flight too, so keep this well above what one holds.
  lagThreshold: 5000

# Needs the Prometheus Operator. Without a PodMonitor, the workers have prometheus.io annotations.
podMonitor:
  enabled: false
  interval: 15s
  # The labels by which your Prometheus selects PodMonitors.
  labels: {}

# Needs podMonitor.
alerts:
  enabled: false
  # Names of alerts to leave out, such as ScoringPaymentsMissing if you register no games.
  without: []
  # The labels by which your Prometheus selects PrometheusRules.
  labels: {}

backup:
  enabled: false
  # A PersistentVolumeClaim that you create, so that the backups outlive the release. They hold every game's secret.
  claim: ""
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  # A backup that takes longer is ended, so that it cannot hold up the next.
  timeoutSeconds: 10800
  # How many scheduled backups stay after one has been verified. With 0, all do.
  keep: 7
  # Removes the older ones, as the worker's image has no shell. It is not used if `keep` is 0,
  # and the hidden `.unfinished-backup-*` file of a killed backup then stays too.
  pruneImage: busybox:1.37
  # Also for the restore job, which runs an audit.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# Runs `worker restore` before an install, and never before an upgrade.
restore:
  # The name of a backup on backup.claim.
  file: ""
  # Only if nothing was played or paid after that backup. Unsettled games then go on, and are not held.
  resume: false
