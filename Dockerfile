FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
ARG TARGETOS TARGETARCH VERSION
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH

# Flux v1's generators expect these two, which Debian does not have.
WORKDIR /generators
RUN go mod init generators \
 && go get sigs.k8s.io/kustomize/kustomize/v5@v5.8.2 github.com/getsops/sops/v3/cmd/sops@v3.13.3 \
 && go build -trimpath -ldflags '-s -w' -o /out/kustomize sigs.k8s.io/kustomize/kustomize/v5 \
 && go build -trimpath -ldflags '-s -w' -o /out/sops github.com/getsops/sops/v3/cmd/sops

WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY tools/build.sh tools/
RUN sh tools/build.sh /out/

FROM debian:trixie-slim
# Debian keeps only the newest build of a package, so a pinned version would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      ca-certificates gawk gettext-base git git-secret gnupg kubectl openssh-client socat tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 weir \
 && useradd --no-log-init --uid 65532 --gid 65532 --home-dir /tmp --no-create-home weir \
 && ln -s weir /usr/local/bin/fluxd \
 && ln -s weir /usr/local/bin/fluxctl
# The checkout may have any modes, and ssh refuses a config that others can write.
COPY --chmod=644 deploy/image/ssh_config /etc/ssh/ssh_config.d/weir.conf
COPY --chmod=644 deploy/image/known_hosts /etc/ssh/ssh_known_hosts
COPY --from=build /out/ /usr/local/bin/

# There is no USER, since a Flux v1 Deployment mounts its keys for root. weir install runs it as 65532.
# Given flags and no command, as by that Deployment, weir acts as fluxd.
ENTRYPOINT ["/usr/bin/tini", "--", "weir"]
