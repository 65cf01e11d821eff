# docker compose up                    the server on 127.0.0.1:50051, and its dashboard on http://127.0.0.1:3000
# docker compose --profile load up     with sample traffic
#
# compose.gpu.yaml adds a GPU, and compose.replicas.yaml three replicas behind Envoy. See docs/deployment.md.
name: winnow

services:
  winnow:
    build: .
    image: winnow
    pull_policy: build
    ports: ["127.0.0.1:50051:50051"]
    restart: unless-stopped
    stop_grace_period: 60s # An accepted call may compute for 30 s, and its caller take 10 s to read the reply.
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      WINNOW_SHARED_MEMORY_LISTEN: /run/winnow/memory.sock
    volumes:
      - sockets:/run/winnow

  prometheus:
    image: docker.io/prom/prometheus:v3.5.3
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: docker.io/grafana/grafana:12.4.3
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
    depends_on: [prometheus]
    environment:
      # There is no account, and so no password. Whoever reaches the port may look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/winnow.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_LOG_LEVEL: warn
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

  load: &load
    profiles: [load]
    image: winnow
    pull_policy: never
    depends_on:
      winnow: {condition: service_healthy}
    healthcheck: {disable: true}
    environment:
      WINNOW_SERVER: winnow:50051
    entrypoint: [tini, --, winnow-loadgen]
    command:
      - --rate=200
      - --duration=3600
      - --workload=detector-1000:60,detector-8400:24,aerial-100000:1,yolov8-8400:5,softmax-128x1000:5,topk-64x1000:5

  # A client that shares memory with the server. It needs the volume with the socket, and the server's user.
  load-shared:
    <<: *load
    user: "65532"
    volumes:
      - sockets:/run/winnow:ro
    command:
      - --shared-memory=/run/winnow/memory.sock
      - --rate=50
      - --duration=3600
      - --frames-per-call=32
      - --workload=yolov8-8400:6,detector-1000:2,sum-4000000:1,softmax-256x1000:1

volumes:
  prometheus:
  sockets:
