# From the repository's root: docker build -f deploy/Dockerfile -t scoring-worker .

ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --no-track --path crates/worker --root /image/usr/local
# The libraries are those that the binary was linked against, whatever the architecture. The certificates are for
# a NATS server or a trace collector behind a public CA.
RUN cp --dereference --parents --target-directory /image \
        $(ldd /image/usr/local/bin/worker | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt \
    && install -D -m 644 -t /image/usr/share/doc/scoring-worker LICENSE-*

# No shell and no package manager. Rebuild with --pull to pick up fixes to the C library.
FROM scratch
COPY --from=build /image /
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
ENV SCORING_HTTP=0.0.0.0:9464
EXPOSE 9464
# Liveness, not readiness: replacing a worker does not mend a broker.
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["/usr/local/bin/worker", "health"]
ENTRYPOINT ["/usr/local/bin/worker"]
CMD ["run"]
