# From the top of the sources: docker build -f packaging/Dockerfile -t retryd .
FROM debian:bookworm-slim AS build
COPY . /src
RUN DEB_BUILD_OPTIONS=nocheck /src/scripts/deb

FROM debian:bookworm-slim
COPY --from=build /src/build/deb/retryd_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/retryd_*.deb \
    && rm -rf /tmp/retryd_*.deb /var/lib/apt/lists/*
# The control socket's directory, which any user may write, and under a read-only root too.
RUN install -d -m 1777 /run/retryd
VOLUME /run/retryd
RUN install -d -m 700 -o 65534 -g 65534 /var/lib/retryd
USER 65534:65534
# The packaged configuration listens on loopback, which a sidecar shares with its service.
ENTRYPOINT ["retryd"]
CMD ["-c", "/etc/retryd/retryd.yaml"]
