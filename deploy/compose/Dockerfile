# The services of docker-compose.yaml, built from the checkout. The images of make images will
# not do there: the local provider runs commands with sh, and the health checks use wget.
FROM golang:1.26.8-alpine AS build
WORKDIR /src
RUN --mount=type=bind,target=/src \
    --mount=type=cache,target=/go/pkg/mod \
    --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOWORK=off go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...

FROM alpine:3.23.3
# Sessions' commands run in this image, so add the packages that they need here.
# A new volume takes its owner from the folder that it is mounted on.
RUN adduser -D -u 1000 lullwake && install -d -o lullwake -g lullwake /var/lib/lullwake
COPY --from=build /out/ /usr/local/bin/
USER 1000:1000
