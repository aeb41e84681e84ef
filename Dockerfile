FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked && strip target/dist/gitops-guard && scripts/image-root target/dist/gitops-guard /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/gitops-guard"]
CMD ["serve"]
