#!/bin/sh
# Writes the CRDs of Flux v2's kinds, with no descriptions, from the API modules that go.mod names.
set -eu
out=internal/frontend/fluxv2/toolkit/crds
rm -rf "$out"
go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 crd:maxDescLen=0 output:crd:dir="$out" \
	paths=github.com/fluxcd/source-controller/api/v1 \
	paths=github.com/fluxcd/kustomize-controller/api/v1 \
	paths=github.com/fluxcd/helm-controller/api/v2 \
	paths=github.com/fluxcd/notification-controller/api/v1 \
	paths=github.com/fluxcd/notification-controller/api/v1beta3 \
	paths=github.com/fluxcd/image-reflector-controller/api/v1 \
	paths=github.com/fluxcd/image-automation-controller/api/v1 \
	paths=github.com/fluxcd/source-watcher/api/v2/v1beta1
