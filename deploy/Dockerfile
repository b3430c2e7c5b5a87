# This image has never been built: the project's tests have no container engine.
#
#   docker build --file deploy/Dockerfile --tag schedgate .
#   docker run --publish 7733:7733 --volume /etc/schedgate:/etc/schedgate:ro --volume schedgate:/var/lib/schedgate schedgate
#
# The gateway listens on all interfaces, so /etc/schedgate/schedgate.toml must set up TLS and authentication (docs/security.md),
# and user 7733 must be able to read the files that it references.

FROM rust:1.100-trixie AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends musl-tools \
    && rustup target add "$(uname -m)-unknown-linux-musl"
WORKDIR /src
COPY . .
RUN cargo install --locked --target "$(uname -m)-unknown-linux-musl" --path . --root /out

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 7733 --home-dir /var/lib/schedgate --shell /usr/sbin/nologin schedgate \
    && install --directory --owner schedgate --mode 0700 /var/lib/schedgate
COPY --from=build /out/bin/schedgate /usr/local/bin/
USER 7733
ENV XDG_DATA_HOME=/var/lib SCHEDGATE_LISTEN=0.0.0.0:7733
VOLUME /var/lib/schedgate
EXPOSE 7733
ENTRYPOINT ["schedgate"]
CMD ["serve", "--config", "/etc/schedgate/schedgate.toml"]
