# docker compose -f compose.yaml -f compose.gpu.yaml up
#
# Needs the NVIDIA Container Toolkit. It is a file of its own because asking for a GPU fails where there is none.
services:
  winnow:
    environment:
      WINNOW_MISSING_GPU: fail # Otherwise a server that cannot use its GPU serves on the CPU.
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
