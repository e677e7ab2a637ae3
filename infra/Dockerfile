# One image for the driver, the workers and the servers, since their versions must agree.
# From the repository's root: docker build -f infra/Dockerfile -t memhorizon:0.1.0 .
# ThreeH's default text comes with Python, so another Python needs a new baseline.
FROM python:3.11.14-slim-bookworm

# On a GPU, Triton compiles its launchers at run time. Debian drops old versions, so these are not pinned.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev openssl \
    && rm -rf /var/lib/apt/lists/*

# torch brings its own CUDA libraries, so the host needs only the driver.
WORKDIR /opt/memhorizon
COPY requirements.lock .
RUN pip install --no-cache-dir --requirement requirements.lock

# Copied whole, since the symlinks in memhorizon/ point at its siblings.
COPY . .
RUN pip install --no-cache-dir --no-deps .

# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --create-home memhorizon \
    && install -d -o memhorizon -g memhorizon /srv/data /srv/tls
USER 10001
WORKDIR /srv/data

ENV MEMHORIZON_HOME=/srv/data/runs \
    HF_HOME=/srv/data/huggingface \
    PREFECT_HOME=/home/memhorizon/.prefect \
    PREFECT_UI_STATIC_DIRECTORY=/home/memhorizon/prefect-ui \
    PYTHONUNBUFFERED=1

# As on a local cluster: Dask's defaults for these would show in the latencies.
ENV MALLOC_TRIM_THRESHOLD_=1073741824 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False \
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL=1s

# memhorizon sets these for itself, but the servers do not import it.
ENV DO_NOT_TRACK=true \
    HF_HUB_DISABLE_TELEMETRY=1 \
    MEM0_TELEMETRY=False \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false

# No ENTRYPOINT, since the Dask operator gives its commands as arguments.
CMD ["memhorizon", "--help"]
