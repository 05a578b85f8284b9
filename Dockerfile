FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
COPY benches benches
COPY proto proto
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked \
    && install -s target/release/gangway /usr/local/bin/gangway

FROM debian:bookworm-slim
# S3 is reached over HTTPS.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group gangway \
    && install -d -o gangway -g gangway -m 700 /var/lib/gangway
COPY --from=build /usr/local/bin/gangway /usr/local/bin/gangway
USER 10001:10001

# Beyond loopback the server also needs GANGWAY_TLS__CERTIFICATE and
# GANGWAY_TLS__KEY, or GANGWAY_ALLOW_PLAINTEXT=true.
ENV GANGWAY_BIND=0.0.0.0 \
    GANGWAY_STATE_DIR=/var/lib/gangway
VOLUME /var/lib/gangway
EXPOSE 31010 32010 9464
HEALTHCHECK --interval=10s --timeout=5s CMD ["gangway", "health"]
ENTRYPOINT ["gangway"]
CMD ["serve"]
