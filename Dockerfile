# The command as one static program, without SQLite. See docs/install.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
ENV CGO_ENABLED=0
COPY go.mod ./
COPY scripts/newest.mod scripts/newest.sum scripts/
RUN go mod download -modfile=scripts/newest.mod
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -modfile=scripts/newest.mod \
      -ldflags "-s -w -X main.release=$VERSION" -o /out/gormflake ./cmd/gormflake \
    && bash scripts/licenses >/out/THIRD_PARTY_LICENSES

# This base has CA certificates and a user without privileges, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/gormflake /usr/local/bin/
COPY --from=build /src/LICENSE /out/THIRD_PARTY_LICENSES /usr/share/doc/gormflake/
# A number lets Kubernetes check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/gormflake"]
