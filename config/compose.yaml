# A coordinator, two workers, an S3 server and Prometheus, on one host.
# docs/cluster.md says how to start it and load files.
name: gangway

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key id for the S3 server}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret key for the S3 server}

x-node-settings: &node-settings
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  GANGWAY_SOURCE: lake=s3://lake
  GANGWAY_CLUSTER_SECRET: ${GANGWAY_CLUSTER_SECRET:?choose a long, random secret}
  GANGWAY_CLUSTER__TLS_AUTHORITY: /tls/certificate.pem

x-node: &node
  build: ..
  restart: unless-stopped
  # Longer than shutdown_grace, so that live queries can finish.
  stop_grace_period: 30s
  volumes:
    - tls:/tls:ro
  depends_on:
    certificate:
      condition: service_completed_successfully
    s3:
      condition: service_started

x-worker: &worker
  <<: *node
  command: [worker]
  environment:
    <<: *node-settings
    GANGWAY_TLS__CERTIFICATE: /tls/certificate.pem
    GANGWAY_TLS__KEY: /tls/key.pem
  networks:
    default:
      # One DNS name for all workers, which is also the name in their certificate.
      aliases: [workers]

services:
  coordinator:
    <<: *node
    command: [serve, --worker, "workers:31010"]
    environment:
      <<: *node-settings
      GANGWAY_USER: ${GANGWAY_USER:-admin}
      GANGWAY_PASSWORD: ${GANGWAY_PASSWORD:?choose the admin's password}
      # Its ports are published on the host's loopback only.
      GANGWAY_ALLOW_PLAINTEXT: "true"
    volumes:
      - tls:/tls:ro
      - state:/var/lib/gangway
    ports:
      - 127.0.0.1:31010:31010
      - 127.0.0.1:32010:32010

  worker-1: *worker
  worker-2: *worker

  # Makes the workers' certificate, once.
  certificate:
    image: alpine/openssl
    entrypoint: [sh, -ec]
    command:
      - |
        cd /tls
        test -e certificate.pem && exit
        openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -keyout key.pem -out certificate.pem \
          -subj /CN=workers -addext subjectAltName=DNS:workers -addext basicConstraints=critical,CA:FALSE
        chown 10001 key.pem
    volumes:
      - tls:/tls

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -dir=/data]
    environment: *keys
    restart: unless-stopped
    volumes:
      - objects:/data
    ports:
      - 127.0.0.1:8333:8333

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    ports:
      - 127.0.0.1:9090:9090

volumes:
  objects:
  state:
  tls:
