# The same image as `cargo xtask image`, for those who build with a container engine.
FROM rust:1 AS build
WORKDIR /src
COPY . .
RUN cargo rustc --release --locked --package berth --bin berth -- -C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs
RUN cargo rustc --release --locked --package berth-nri --bin berth-nri -- -C target-feature=+crt-static

FROM scratch
LABEL org.opencontainers.image.title=berth org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /src/target/release/berth /src/target/release/berth-nri /
USER 65532:65532
ENTRYPOINT ["/berth"]
