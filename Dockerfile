FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# curl is for the health check, and the authorities are for commands that reach another broker over TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/hutchmq hutchmq \
    && install --directory --owner hutchmq --group hutchmq --mode 700 /var/lib/hutchmq
COPY --from=build /src/target/release/hutchmq /usr/local/bin/hutchmq

ENV HUTCHMQ_DATA_DIR=/var/lib/hutchmq \
    HUTCHMQ_AMQP=0.0.0.0:5672 \
    HUTCHMQ_HTTP=0.0.0.0:15672 \
    HUTCHMQ_METRICS=0.0.0.0:15692
USER 10001:10001
VOLUME /var/lib/hutchmq
EXPOSE 5672 15672 15692
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:15672/api/health/checks/is-in-service"]
ENTRYPOINT ["hutchmq"]
CMD ["serve"]
