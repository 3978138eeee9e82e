# Lullwake on one machine, for a trial: sh deploy/compose/secrets.sh && docker compose up --build --wait
# Sessions are folders and processes in the worker's container, with no isolation from each other.
# See docs/install.md.
name: lullwake

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 2m

x-settings: &settings
  LULLWAKE_NATS_URL: nats://lullwake:${NATS_PASSWORD:?run sh deploy/compose/secrets.sh}@nats:4222
  LULLWAKE_TEMPORAL_ADDRESS: temporal:7233
  LULLWAKE_CONFIG: /etc/lullwake/profiles.yaml
  LULLWAKE_PROVIDER: local
  LULLWAKE_LOCAL_DIR: /var/lib/lullwake
  LULLWAKE_KEY_SECRET_FILE: /etc/lullwake/session-keys
  LULLWAKE_MONITOR_LISTEN: ":8425"
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-needs: &needs
  nats: {condition: service_healthy}
  temporal-namespace: {condition: service_completed_successfully}
  jaeger: {condition: service_started}

x-service: &service
  build:
    context: .
    dockerfile: deploy/compose/Dockerfile
  environment: *settings
  volumes:
    - &profiles ./deploy/compose/lullwake:/etc/lullwake:ro
  depends_on: *needs
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8425/readyz"]
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-temporal-tool: &temporal-tool
  image: temporalio/admin-tools:1.32.1
  volumes:
    - &temporal-files ./deploy/compose/temporal:/etc/compose:ro

services:
  ingest:
    <<: *service
    command: [lullwake-ingest]

  worker:
    <<: *service
    command: [lullwake-worker, "--proxy-url=http://broker:8424"]
    environment:
      <<: *settings
      LULLWAKE_SNAPSHOT_URL: s3://lullwake?endpoint=http://garage:3900&region=garage
      AWS_ACCESS_KEY_ID: GK000000000000000000000001
      AWS_SECRET_ACCESS_KEY: &garage-secret ${GARAGE_SECRET:?run sh deploy/compose/secrets.sh}
    depends_on:
      <<: *needs
      garage-bucket: {condition: service_healthy}
    # Reaps what sessions' commands leave behind.
    init: true
    volumes: [*profiles, "sandboxes:/var/lib/lullwake"]

  watcher:
    <<: *service
    command: [lullwake-watcher]
    # It tells whether a sandbox is running by looking for its process.
    pid: service:worker
    volumes: [*profiles, "sandboxes:/var/lib/lullwake"]
    depends_on:
      <<: *needs
      worker: {condition: service_started, restart: true}

  gateway:
    <<: *service
    command: [lullwake-gateway, "--listen=:8422", "--hosts=127.0.0.1,localhost", "--ports-origin=http://*.lullwake.localhost:8422"]
    ports: ["127.0.0.1:8422:8422"]

  broker:
    <<: *service
    command: [lullwake-broker, "--proxy-listen=:8424"]

  nats:
    image: nats:2.15.3-alpine
    command:
      - sh
      - /etc/compose/nats.sh
      - nats-server
      - --config=/etc/compose/nats.conf
      - --addr=0.0.0.0
      - --http_port=8222
      - --store_dir=/data
    environment:
      NATS_PASSWORD: ${NATS_PASSWORD:?run sh deploy/compose/secrets.sh}
      NATS_HEALTH: http://nats:8222/healthz
    restart: on-failure
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./deploy/compose/nats.conf:/etc/compose/nats.conf:ro
      - ./deploy/compose/nats.sh:/etc/compose/nats.sh:ro
      - nats:/data
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  # The S3 server for snapshots.
  garage:
    image: dxflrs/garage:v2.2.0
    command: [/garage, server]
    environment:
      GARAGE_CONFIG_FILE: /etc/garage.toml
      GARAGE_RPC_SECRET: *garage-secret
      GARAGE_ADMIN_TOKEN: *garage-secret
      RUST_LOG: warn
    volumes: ["./deploy/kustomize/components/garage/garage.toml:/etc/garage.toml:ro", "garage:/var/lib/garage"]
    healthcheck:
      <<: *health
      test: [CMD, /garage, status]

  garage-bucket:
    <<: *service
    command: [lullwake-worker, garage-setup, "--garage-admin=garage:3903"]
    environment:
      AWS_SECRET_ACCESS_KEY: *garage-secret
      LULLWAKE_MONITOR_LISTEN: ":8425"
    depends_on:
      garage: {condition: service_started}

  postgres:
    image: postgres:17.10-alpine
    environment:
      POSTGRES_USER: lullwake
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?run sh deploy/compose/secrets.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # Over TCP, because the server that first sets up the data listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lullwake, --dbname=postgres]

  temporal-schema:
    <<: *temporal-tool
    command: [sh, /etc/compose/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: lullwake
      SQL_PASSWORD: *postgres-password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.1
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: lullwake
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/compose/dynamic.yaml
      TEMPORAL_ALLOW_NO_AUTH: "true"
      LOG_LEVEL: warn
    ports: ["127.0.0.1:7233:7233"]
    volumes: [*temporal-files]
    depends_on:
      postgres: {condition: service_healthy}
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:7243/api/v1/namespaces"]

  temporal-namespace:
    <<: *temporal-tool
    command: [sh, /etc/compose/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.55.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]

  # It keeps traces in memory.
  jaeger:
    image: jaegertracing/jaeger:2.17.0
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]

volumes:
  garage:
  nats:
  postgres:
  sandboxes:
