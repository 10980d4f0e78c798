# The whole system on one machine, with a simulated fleet: docker compose up --build
#   http://127.0.0.1:9464  the live page      http://127.0.0.1:3000  Grafana
#   http://127.0.0.1:9090  Prometheus         http://127.0.0.1:9093  Alertmanager
# Nothing here asks for a password, so every port stays on loopback.

x-windthrow: &windthrow
  build:
    context: .
    dockerfile: deploy/image/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A single broker cannot commit offsets or transactions with the usual three replicas.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      retries: 10

  feeder:
    <<: *windthrow
    restart: unless-stopped
    init: true  # or Python, as process 1, would ignore the signal to stop
    entrypoint: [python, /feeder.py, "kafka:19092", fleet]
    volumes: ["./deploy/compose/feeder.py:/feeder.py:ro"]
    healthcheck:
      test: [CMD, test, -e, /tmp/fleet.ready]
      interval: 2s
      retries: 30
    depends_on:
      kafka: {condition: service_healthy}

  windthrow:
    <<: *windthrow
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9464:9464"]
    environment:
      WINDTHROW_BROKERS: kafka:19092
      WINDTHROW_INPUT: fleet
      WINDTHROW_WORKER_ID: compose
      WINDTHROW_ALERTMANAGER: http://alertmanager:9093
      WINDTHROW_PAGE_URL: http://127.0.0.1:9464
      WINDTHROW_SILENCE_AFTER: 20  # the simulated outages last a minute
    depends_on:
      feeder: {condition: service_healthy}  # it has made the topic
      alertmanager: {condition: service_started}

  prometheus:
    image: prom/prometheus:v3.16.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.35.0
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:13.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/windthrow.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  kafka:
  prometheus:
  alertmanager:
