# Only the values that have no default.
image: {repository: scoring-worker}
nats: {url: "nats://nats.nats:4222"}
