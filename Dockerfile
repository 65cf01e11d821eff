# Both images must be of one Debian or Ubuntu release, since the programs link its libraries.
ARG BUILD_IMAGE=docker.io/nvidia/cuda:13.0.2-devel-ubuntu24.04
ARG RUNTIME_IMAGE=docker.io/library/ubuntu:24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build package
COPY . .
# Such as 90, or "80;90". Empty is every generation from sm_75 to sm_120.
ARG CUDA_ARCHITECTURES=
RUN cmake --preset release -DWINNOW_CUDA=AUTO \
      ${CUDA_ARCHITECTURES:+-DWINNOW_ALL_ARCHITECTURES=OFF "-DCMAKE_CUDA_ARCHITECTURES=$CUDA_ARCHITECTURES"} \
 && cmake --build --preset release --parallel "$(nproc)"
RUN cpack --config build-release/CPackConfig.cmake -G DEB -B dist

# The CUDA runtime is linked statically, and the host brings the driver, so this needs nothing of NVIDIA's.
FROM ${RUNTIME_IMAGE}
COPY --from=build /src/dist/winnow_*.deb /tmp/
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/winnow_*.deb tini \
      ca-certificates \
 && rm -rf /tmp/winnow_*.deb /var/lib/apt/lists/*

LABEL org.opencontainers.image.title="Winnow" \
      org.opencontainers.image.description="Exact post-processing for detection pipelines" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV WINNOW_LISTEN=0.0.0.0:50051 \
    WINNOW_HEALTH_LISTEN=0.0.0.0:50052 \
    WINNOW_METRICS_LISTEN=0.0.0.0:9464 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not update the linker's cache as the NVIDIA Container Toolkit does.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# For the socket of --shared-memory-listen. A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 65532 -g 65532 /run/winnow
EXPOSE 50051 50052 9464
USER 65532:65532
# The health port stays plain when TLS is turned on.
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s \
  CMD ["winnow", "health", "--server", "127.0.0.1:50052", "--timeout", "2"]
# As process 1 the server would be immune to the SIGALRM that ends it when a failed GPU holds up its exit.
ENTRYPOINT ["tini", "--", "winnow-server"]
