# From the top of the checkout:
#
#   docker build --file deploy/Dockerfile --build-arg VERSION=0.1.0 --tag rollcall:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags grpcnotrace -trimpath -o /rollcall \
    -ldflags "-s -w -X $(go list -m)/internal/telemetry.version=$VERSION" ./cmd/rollcall

# Public CA certificates and a user, but no shell.
FROM gcr.io/distroless/static-debian12:nonroot
# On PATH, for `kubectl exec POD -- rollcall status`.
COPY --from=build /rollcall /usr/local/bin/rollcall
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/rollcall"]
