# Three NATS servers, workers and Prometheus on one machine. In this directory:
#
#   (umask 077; for role in WORKER OPERATOR GAME READER SUPPORT ROUTE; do
#       echo "SCORING_${role}_PASSWORD=p$(openssl rand -hex 24)"; done > .env)
#   echo "SCORING_HTTP_KEYS=admin:read:$(openssl rand -hex 24)" >> .env
#   docker compose up -d --build
#   docker compose up -d --no-deps --scale worker=4 worker
#   docker compose run --rm operator status
#   docker compose port worker 9464    # where the status page is; log in as admin, with that key
#
# NATS parses a variable's value as configuration, so a password must be letters and digits, starting with a letter.
# Ports are published on loopback only: nothing here uses TLS, and Prometheus asks for no password.

x-nats-environment: &nats-environment
  SCORING_WORKER_PASSWORD: ${SCORING_WORKER_PASSWORD:?see the top of compose.yaml}
  SCORING_OPERATOR_PASSWORD: ${SCORING_OPERATOR_PASSWORD:?see the top of compose.yaml}
  SCORING_GAME_PASSWORD: ${SCORING_GAME_PASSWORD:?see the top of compose.yaml}
  SCORING_READER_PASSWORD: ${SCORING_READER_PASSWORD:?see the top of compose.yaml}
  SCORING_SUPPORT_PASSWORD: ${SCORING_SUPPORT_PASSWORD:?see the top of compose.yaml}
  SCORING_ROUTE_PASSWORD: ${SCORING_ROUTE_PASSWORD:?see the top of compose.yaml}
  # Put together here because NATS does not expand a variable inside a string.
  NATS_ROUTES: >-
    ["nats://route:${SCORING_ROUTE_PASSWORD}@nats-1:6222",
    "nats://route:${SCORING_ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${SCORING_ROUTE_PASSWORD}@nats-3:6222"]

x-nats: &nats
  image: ${NATS_IMAGE:-nats:2.15}
  command: [--config, /etc/nats/cluster.conf]
  restart: unless-stopped

x-servers: &servers nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222

x-scoring: &scoring
  image: ${SCORING_IMAGE:-scoring-worker}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-operator: &operator
  <<: *scoring
  environment:
    NATS_URL: *servers
    NATS_USER: operator
    NATS_PASSWORD: ${SCORING_OPERATOR_PASSWORD}
  # Only `run` serves /healthz.
  healthcheck: {disable: true}

services:
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_SERVER_NAME: nats-1}
    ports: ["127.0.0.1:${NATS_1_PORT:-4222}:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_SERVER_NAME: nats-2}
    ports: ["127.0.0.1:${NATS_2_PORT:-4223}:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-2:/data"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_SERVER_NAME: nats-3}
    ports: ["127.0.0.1:${NATS_3_PORT:-4224}:4222"]
    volumes: ["./nats:/etc/nats:ro", "nats-3:/data"]

  # Workers may not create streams. This waits for the cluster by itself, and is safe to repeat.
  init:
    <<: *operator
    # The first service to need the image builds it for the others.
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [init, --replicas, "3", --consumers]
    depends_on: [nats-1, nats-2, nats-3]

  worker:
    <<: *scoring
    # `init` has built or pulled the image.
    pull_policy: never
    environment:
      NATS_URL: *servers
      NATS_USER: worker
      NATS_PASSWORD: ${SCORING_WORKER_PASSWORD}
      SCORING_LOG_FORMAT: json
      # So that `status` names a server that is nearly full, or does not sync every write.
      SCORING_NATS_MONITOR: nats-1:8222,nats-2:8222,nats-3:8222
      # With none the page is closed, as a published port's callers are not on the container's loopback.
      SCORING_HTTP_KEYS: ${SCORING_HTTP_KEYS:-}
    depends_on:
      init: {condition: service_completed_successfully}
    # Any free port, as a fixed one would allow only one worker.
    ports: ["127.0.0.1::9464"]
    # A worker drains within 10 s.
    stop_grace_period: 15s
    mem_limit: 384m
    restart: unless-stopped

  # Any `worker` command, with the operator's rights. The profile keeps it out of `up`.
  operator:
    <<: *operator
    pull_policy: never
    command: [status]
    profiles: [tools]

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

volumes:
  nats-1:
  nats-2:
  nats-3:
  prometheus:
