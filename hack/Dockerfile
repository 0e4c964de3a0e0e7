# From the root of the checkout:
#
#   docker build -f hack/Dockerfile -t registry.example.com/bindery:0.2.0 .
#
# No image is published, and this file has not been built yet.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin bindery && cp target/release/bindery /bindery

# It has glibc and no shell. Its CA roots serve Google's APIs and kubeconfigs that name no CA.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /bindery /usr/local/bin/bindery
# By number, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/bindery"]
CMD ["controller", "--listen=0.0.0.0:8080"]
