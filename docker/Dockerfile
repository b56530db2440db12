# docker build -f docker/Dockerfile -t hearth .
#
# Debian has no CUDA toolkit that is new enough, so one is copied from NVIDIA's image. The programs
# link its runtime statically and start with or without a GPU.

FROM nvidia/cuda:13.0.1-devel-ubuntu22.04 AS cuda

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh build
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
COPY . .
ARG PRESET=dist
RUN cmake --preset "$PRESET" -DHEARTH_TESTS=OFF \
    && make install PRESET="$PRESET" PREFIX=/opt/hearth \
    && scripts/copy-libraries.sh /opt/hearth
# The worker opens cuFFT when it needs it, and the container runtime brings only the driver.
RUN cp -L /usr/local/cuda/lib64/libcufft.so.12 /usr/local/cuda/lib64/libnvJitLink.so.13 \
    /opt/hearth/lib/hearth/

FROM debian:12-slim
COPY --from=build /opt/hearth /opt/hearth
RUN useradd --uid 1000 --create-home hearth
USER hearth
WORKDIR /home/hearth
ENV PATH=/opt/hearth/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["hearthd"]
