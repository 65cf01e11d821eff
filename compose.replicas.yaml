# docker compose -f compose.yaml -f compose.replicas.yaml up
#
# Three servers, with Envoy on the port that the one had. Needs Compose 2.24 or later.
services:
  winnow:
    ports: !reset []
    deploy: {replicas: 3}
    environment:
      WINNOW_SHUTDOWN_GRACE_SECONDS: "3" # Envoy checks health every second.
      WINNOW_SHARED_MEMORY_LISTEN: !reset null # Memory is shared with one server, and Envoy may pick another.
    volumes: !reset []

  envoy:
    image: docker.io/envoyproxy/envoy:v1.40.2
    ports: ["127.0.0.1:50051:50051"]
    restart: unless-stopped
    depends_on:
      winnow: {condition: service_healthy}
    volumes:
      - ./deploy/envoy/envoy.yaml:/etc/envoy/envoy.yaml:ro

  load:
    depends_on: [envoy]
    restart: on-failure:5 # It may start before Envoy has found a healthy server.
    environment:
      WINNOW_SERVER: envoy:50051

  load-shared:
    deploy: {replicas: 0}
