# Everything on one host. See docs/guides/deployment.md.
#   docker compose --profile gpu up --build --detach    (or --profile cpu)
name: memhorizon

x-service: &service
  image: memhorizon:0.1.0
  pull_policy: never  # built here; a registry's image of that name would be a stranger's
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check {interval: 30s, timeout: 10s, start_period: 5m}

x-client: &client
  DASK_CONFIG: /srv/tls/dask.yaml
  HF_TOKEN:  # passed on if set

x-worker: &worker
  <<: *service
  command: >-
    dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 0 --resources GPU=1
    --no-dashboard --dashboard-address 127.0.0.1:8788
  environment:
    <<: *client
    OMP_NUM_THREADS: ${WORKER_THREADS:-4}  # Dask would set one
    MKL_NUM_THREADS: ${WORKER_THREADS:-4}
  volumes: ["tls:/srv/tls:ro", "models:/srv/data"]
  depends_on: {scheduler: {condition: service_healthy}}
  healthcheck:
    <<: *check
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8788/health')"]

services:
  tls:
    <<: *service
    build: {context: .., dockerfile: infra/Dockerfile}
    restart: "no"
    command: sh /opt/memhorizon/infra/tls.sh /srv/tls
    volumes: ["tls:/srv/tls"]

  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *check
      # Over TCP, since the server that sets up the database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]

  mlflow:
    <<: *service
    # MLflow refuses any other Host header, and does not know its name on this network.
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
      --backend-store-uri postgresql+psycopg2://mlflow@postgres/mlflow
      --serve-artifacts --artifacts-destination /srv/data/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
    volumes: ["mlflow:/srv/data"]
    networks: [default, database]
    ports: ["127.0.0.1:5000:5000"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *service
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_HOME: /srv/data
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?set it to user:password}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_UI_API_URL: /api
    volumes: ["prefect:/srv/data"]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  # Whoever reaches a scheduler can run code on it, so it asks for a certificate and publishes no port.
  scheduler:
    <<: *service
    command: dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    environment:
      DASK_CONFIG: /srv/tls/dask.yaml
    volumes: ["tls:/srv/tls:ro"]
    depends_on: {tls: {condition: service_completed_successfully}}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  # One service for each GPU.
  gpu-0:
    <<: *worker
    profiles: [gpu]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}}

  gpu-1:
    <<: *worker
    profiles: [gpu]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}

  cpu:
    <<: *worker
    profiles: [cpu]
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:8788
    deploy: {replicas: 2}

  nightly:
    <<: *service
    command: >-
      memhorizon nightly /srv/suite/nightly.yaml --cron "${CRON:-0 2 * * *}" --timezone ${TIMEZONE:-UTC}
      --scheduler tls://scheduler:8786 --port 8000
    environment:
      <<: *client
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?set it to user:password}
      PREFECT_UI_URL: http://127.0.0.1:4200
      MEMHORIZON_MLFLOW_UI_URL: http://127.0.0.1:5000
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MEMHORIZON_WEBHOOK:  # passed on if set; add an endpoint's key in the same way
    volumes: ["tls:/srv/tls:ro", "nightly:/srv/data", "./suite:/srv/suite:ro"]
    stop_grace_period: 1m
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
      gpu-0: {condition: service_healthy, required: false}
      cpu: {condition: service_healthy, required: false}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/')"]

  # nightly serves the dashboard on its container's loopback, which cannot be published.
  dashboard:
    <<: *service
    command: python -m http.server 8080 --directory /srv/data/runs/dashboard
    volumes: ["nightly:/srv/data:ro"]
    ports: ["127.0.0.1:8000:8080"]
    depends_on: {nightly: {condition: service_healthy}}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/')"]

networks:
  database: {internal: true}

volumes: {mlflow: {}, models: {}, nightly: {}, postgres: {}, prefect: {}, tls: {}}
