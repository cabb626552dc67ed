# docs/docker.md says how to use this.
name: urlseen

x-token: &token
  URLSEEN_TOKEN: "${URLSEEN_TOKEN:?set URLSEEN_TOKEN to a secret of your choice}"

x-on-redis: &on-redis
  build: .
  restart: unless-stopped
  environment:
    <<: *token
    URLSEEN_STORE: redis://redis:6379
  volumes: ["snapshots:/data"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 5m

  first:
    <<: *on-redis
    ports: ["127.0.0.1:8081:8080"]

  second:
    <<: *on-redis
    ports: ["127.0.0.1:8082:8080"]

  single:
    profiles: [file]
    build: .
    restart: unless-stopped
    environment:
      <<: *token
      URLSEEN_SNAPSHOT_EVERY: 6h
    volumes: ["files:/data"]
    ports: ["127.0.0.1:8080:8080"]

  demo:
    profiles: [demo]
    build: .
    entrypoint: [python, -m, crawler_demo]
    environment:
      <<: *token
      URLSEEN_SERVER: http://first:8080
    healthcheck:
      disable: true
    depends_on:
      first:
        condition: service_healthy

volumes:
  redis:
  snapshots:
  files:
