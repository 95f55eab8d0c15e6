# From the repository's root: docker build -f deploy/Dockerfile -t scoring-worker .

ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# The binary is static, so it also runs outside the image.
# With --target, the flag does not apply to procedural macros, which cannot be static.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --no-track \
        --path crates/worker --target "$(rustc --print host-tuple)" --root /image/usr/local \
    && rm -r target
# For a NATS server or a trace collector behind a public CA.
RUN cp --dereference --parents --target-directory /image /etc/ssl/certs/ca-certificates.crt
# The licences of what is in the binary: this project, glibc, and the crates with the C code in them.
# Some crates have no licence file, and only their Cargo.toml names their licence and authors.
RUN licences=/image/usr/share/doc/scoring-worker \
    && install -D -m 644 -t "$licences" LICENSE-* \
    && install -D -m 644 -t "$licences/glibc" /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 \
    && mkdir "$licences/crates" \
    && cd "$CARGO_HOME"/registry/src/* \
    && find . -type f \( -ipath '*/LICEN[CS]E*' -o -name 'NOTICE*' -o -name Cargo.toml \) \
        -exec cp --parents --no-preserve=mode --target-directory "$licences/crates" {} +

# No shell and no package manager. Rebuild with --pull to pick up fixes to the C library.
FROM scratch
COPY --from=build /image /
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# Probes and metrics for the network, over IPv4 and IPv6. The page also needs SCORING_HTTP_KEYS.
ENV SCORING_HTTP=:9464
EXPOSE 9464
# Liveness, not readiness: replacing a worker does not mend a broker.
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["/usr/local/bin/worker", "health"]
ENTRYPOINT ["/usr/local/bin/worker"]
CMD ["run"]
