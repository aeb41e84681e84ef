FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/gitops-guard && scripts/image-root target/release/gitops-guard /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/gitops-guard"]
CMD ["serve"]
