# An image for tests: `worker dev` and the server that it runs. docs/chaos.md says how to build it.
ARG BASE=debian:stable-slim
FROM $BASE
COPY worker nats-server /usr/local/bin/
WORKDIR /tmp
EXPOSE 4222
ENTRYPOINT ["worker", "dev", "--json", "--addr", "0.0.0.0", "--http", "off"]
