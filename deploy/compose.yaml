# The whole stack on one machine, charging the stub. For trying out, not for production.
name: chargeonce

x-chargeonce: &chargeonce
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  worker:
    <<: *chargeonce
    environment:
      CHARGEONCE_BROKERS: kafka:9092
      CHARGEONCE_STRIPE_URL: http://stub:12111
      CHARGEONCE_STRIPE_RATE: "0"
      CHARGEONCE_METRICS_LISTEN: 0.0.0.0:9464
      STRIPE_API_KEY: sk_test_compose
      PGHOST: postgres
      PGUSER: chargeonce
      PGPASSWORD: chargeonce
    ports: ["127.0.0.1:9464:9464"]
    restart: on-failure
    # Longer than --shutdown-timeout, so that the calls in flight are recorded.
    stop_grace_period: 100s
    depends_on:
      postgres: {condition: service_healthy}
      topic: {condition: service_completed_successfully}
      stub: {condition: service_started}

  stub:
    <<: *chargeonce
    entrypoint: [chargeonce-stub, --listen, "0.0.0.0:12111", --latency-ms, "200"]
    ports: ["127.0.0.1:12111:12111"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: chargeonce
      POSTGRES_PASSWORD: chargeonce
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, chargeonce]
      interval: 2s
      retries: 30

  kafka:
    image: &kafka apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"

  topic:
    image: *kafka
    command: >
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
      --create --if-not-exists --topic payment-commands --partitions 4
    restart: on-failure
    depends_on: [kafka]
