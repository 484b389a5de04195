# An image for `gridlite scale add NAME --kubernetes`. In a clone of gridlite:
#
#   docker build -f etc/kubernetes/Dockerfile -t IMAGE \
#       --build-arg USER="$(id -un)" --build-arg UID="$(id -u)" .
#
# Jobs run under their owner's name, so the image must know it. For a cluster with many users, add
# them all, or the site's directory service. Add the programs that your jobs need too.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv gcc libc6-dev
COPY . /source
RUN python3 -m venv /opt/gridlite && /opt/gridlite/bin/pip install --no-cache-dir /source

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends python3 \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/gridlite /opt/gridlite
ENV PATH=/opt/gridlite/bin:$PATH
ARG USER
ARG UID=1000
RUN [ -z "$USER" ] || id "$USER" 2> /dev/null || useradd --create-home --uid "$UID" "$USER"
ENTRYPOINT ["gridlite", "scale", "host"]
