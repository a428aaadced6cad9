# From the repository's root: docker build -f deploy/container/Dockerfile -t ingot:0.2.0 .

FROM debian:12-slim AS build
COPY deploy/install-deps /src/deploy/
RUN /src/deploy/install-deps
COPY . /src
WORKDIR /src
RUN cmake --preset release -DINGOT_TESTS=OFF \
 && cmake --build build --target ingot ingotd \
 && strip build/bin/ingot build/bin/ingotd

FROM debian:12-slim
# The libraries that the programs link, and the C compilers for --emit lib and --quantize.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      ca-certificates libarchive13 libcpp-httplib0.11 libfmt9 libgrpc++1.51 libonnx1 libprotobuf32 \
      libdeflate0 libjpeg62-turbo libpng16-16 librocksdb7.8 libssl3 libtomlplusplus3 libwebp7 \
      libprometheus-cpp-core1.0 libseccomp2 libxxhash0 \
      gcc libc6-dev gcc-arm-none-eabi libnewlib-arm-none-eabi \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 7420 --user-group --home-dir /var/lib/ingot ingot \
 && install -d -o ingot -g ingot -m 700 /var/cache/ingot /var/lib/ingot
COPY --from=build /src/build/bin/ingot /src/build/bin/ingotd /usr/bin/

USER 7420:7420
VOLUME ["/var/cache/ingot", "/var/lib/ingot"]
EXPOSE 7420 7421
ENTRYPOINT ["ingotd", "--config", "/etc/ingot/ingotd.toml"]
