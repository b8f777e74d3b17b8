# From the top of the checkout:
#
#   docker build -f launch/docker/Dockerfile -t weft .
#
# For CPUs alone, set both images to debian:12-slim.
ARG BUILD_IMAGE=nvidia/cuda:13.0.1-devel-ubuntu24.04
ARG RUN_IMAGE=nvidia/cuda:13.0.1-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY launch/setup launch/setup
RUN launch/setup build && apt-get install -y --no-install-recommends dpkg-dev file
COPY . .
RUN cmake -S . -B build -G Ninja -DWEFT_TESTS=OFF && cmake --build build && cd build && cpack -G DEB

FROM ${RUN_IMAGE}
# Only an MPIJob uses ssh and procps.
RUN --mount=from=build,source=/src/build,target=/packages \
    apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      /packages/weft*.deb ca-certificates openssh-client openssh-server procps \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
COPY launch/docker/ssh_config /etc/ssh/ssh_config.d/weft.conf
COPY launch/docker/sshd_config /etc/ssh/weft_sshd_config

# OpenShift picks any user ID, always in group 0.
RUN useradd --uid 10001 --gid 0 --home-dir /home/weft --password '*' weft \
 && install -d -o weft -g 0 -m 775 /home/weft /runs
ENV HOME=/home/weft
WORKDIR /runs
USER 10001
ENTRYPOINT ["weft"]
