# The same image as hack/image builds, for a machine that has Docker. From the root of the checkout:
#
#   docker build -f hack/Dockerfile -t registry.example.com/bindery:0.2.0 .
#
# Docker has never built this file. A test holds its settings equal to those of hack/image.
FROM docker.io/library/rust:1.95 AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    hack/image --files /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/bindery"]
CMD ["controller", "--listen=0.0.0.0:8080"]
