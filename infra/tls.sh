#!/bin/sh
# Makes a key and a certificate for one Dask cluster, and the settings that use them.
# Dask checks no host names, so one pair serves the scheduler, the workers and the driver.
set -eu
umask 077
mkdir -p "${1:?usage: tls.sh FOLDER}"
cd "$1"

if [ ! -s cert.pem ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650 \
        -subj /CN=memhorizon -keyout key.pem -out cert.pem
fi

cat > dask.yaml <<END
distributed:
  comm:
    default-scheme: tls
    require-encryption: true
    tls:
      ca-file: "$PWD/cert.pem"
      scheduler: &pair {cert: "$PWD/cert.pem", key: "$PWD/key.pem"}
      worker: *pair
      client: *pair
END
