# Two daemons behind HAProxy, which share bazel-remote as their second tier. `ingot-a` coordinates
# the farm. docs/cluster.md says what to put in ./config.
name: ingot

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  <<: *confined
  image: ingot:0.2.0
  build:
    context: ../..
    dockerfile: deploy/container/Dockerfile
  # Reaps what C compilers leave behind.
  init: true
  mem_limit: 8g
  stop_grace_period: 90s
  tmpfs: ["/tmp:exec"]
  networks: [front, storage]
  depends_on: [cache]

services:
  ingot-a:
    <<: *daemon
    command:
      - --remote-cache=grpc://cache:9092
      - --remote-cache-secret=/etc/ingot/cache.secret
    ports: ["7421:7421"]
    volumes:
      - ./config:/etc/ingot:ro
      - cache-a:/var/cache/ingot
      - data-a:/var/lib/ingot

  ingot-b:
    <<: *daemon
    command:
      - --remote-cache=grpc://cache:9092
      - --remote-cache-secret=/etc/ingot/cache.secret
      - --coordinator=grpcs://ingot-a:7420
      - --coordinator-token=/etc/ingot/replica.token
      - --coordinator-tls-ca=/etc/ingot/ca.crt
    ports: ["7422:7421"]
    volumes:
      - ./config:/etc/ingot:ro
      - cache-b:/var/cache/ingot
      - data-b:/var/lib/ingot

  proxy:
    <<: *confined
    image: haproxy:2.6
    user: "7420:7420"
    environment:
      INGOT_BIND: ":7420"
      INGOT_PEM: /etc/ingot/proxy.pem
      INGOT_CA: /etc/ingot/ca.crt
      INGOT_A: ingot-a:7420
      INGOT_B: ingot-b:7420
      INGOT_A_WEB: "7421"
      INGOT_B_WEB: "7421"
    ports: ["7420:7420"]
    networks: [front]
    volumes:
      - ../haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
      - ./config:/etc/ingot:ro
    # HAProxy looks the daemons' names up when it starts.
    depends_on:
      ingot-a: {condition: service_started, restart: true}
      ingot-b: {condition: service_started, restart: true}

  # It holds models in the clear and asks for no credentials, so only the daemons can reach it.
  cache:
    <<: *confined
    image: buchgr/bazel-remote-cache:v2.4.4
    command: ["--max_size=100"]
    networks: [storage]
    volumes: ["shared:/data"]

networks:
  front: {}
  storage:
    internal: true

volumes:
  cache-a: {}
  cache-b: {}
  data-a: {}
  data-b: {}
  shared: {}
