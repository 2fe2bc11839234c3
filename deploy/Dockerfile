# Build from the root of the checkout: docker build -f deploy/Dockerfile -t chargeonce .
FROM debian:12-slim AS build
WORKDIR /src
COPY deploy/deps.sh deploy/
RUN deploy/deps.sh librdkafka
COPY . .
RUN deploy/build-with-librdkafka.sh build

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update \
    && apt-get install --yes --no-install-recommends /build/chargeonce_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin chargeonce
USER 10001:10001
ENTRYPOINT ["chargeonce"]
CMD ["run"]
