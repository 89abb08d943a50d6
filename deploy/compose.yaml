# A server on SQLite and one host, for a proxy on the same machine. docs/operations.md has the first steps.
name: orchestra

services:
  server:
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --bind, 0.0.0.0, --no-host]
    env_file:
      - { path: server.env, required: false }
    environment:
      # The network's gateway, from which a proxy on this machine seems to come.
      FORWARDED_ALLOW_IPS: 172.28.84.1
    ports: ["127.0.0.1:8420:8420"]
    volumes: ["data:/data"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8420/readyz')"]
      interval: 10s
      timeout: 8s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  host:
    build: *build
    command: [host, --server, "http://server:8420"]
    # ORCHESTRA_HOST_TOKEN, and providers' keys.
    env_file:
      - { path: host.env, required: false }
    environment:
      ORCHESTRA_DRAIN_TIMEOUT: "60"
    volumes: ["host:/data"]
    # So it also stops first, and can finish its turns while the server still answers.
    depends_on:
      server: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 80s
    pids_limit: 8192
    cap_drop: [ALL]
    # bubblewrap makes user namespaces and mounts /proc, which Docker's defaults forbid.
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

volumes:
  data:
  host:

networks:
  default:
    ipam:
      config:
        - { subnet: 172.28.84.0/24, gateway: 172.28.84.1 }
