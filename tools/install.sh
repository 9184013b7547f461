#!/bin/sh
# Puts etcd, helm, flux, cosign and the Kubernetes programs that the tests run into .tools/bin.
# The last come from $WEIR_KUBE_BIN if that is set, else from conda-forge with
# micromamba or conda, else from the official release downloads.
set -eu

version=1.34.3
helm_version=4.2.0
flux_version=2.8.8
programs="kube-apiserver kube-controller-manager kubectl"
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/.tools/bin
mkdir -p "$bin"

link_from() {
	for program in $programs; do
		if [ ! -x "$1/$program" ]; then
			echo "$1 has no $program" >&2
			return 1
		fi
		ln -sf "$(cd "$1" && pwd)/$program" "$bin/$program"
	done
}

installed() {
	for program in $programs; do
		[ -x "$bin/$program" ] || return 1
	done
	"$bin/kube-apiserver" --version | grep -qF "v$version"
}

conda_create() {
	prefix=$root/.tools/$1
	shift
	for conda in micromamba conda; do
		command -v $conda >/dev/null || continue
		rm -rf "$prefix"
		$conda create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null && return
	done
	return 1
}

from_conda() {
	conda_create kube "kubernetes-server=$version" "kubernetes-client=$version" && link_from "$root/.tools/kube/bin"
}

from_release() {
	for program in $programs; do
		url=${WEIR_KUBE_MIRROR:-https://dl.k8s.io/release}/v$version/bin/$(go env GOOS)/$(go env GOARCH)/$program
		curl --fail --silent --show-error --location --output "$bin/$program.part" "$url"
		sum=$(curl --fail --silent --show-error --location "$url.sha256")
		echo "$sum  $bin/$program.part" | sha256sum --check --quiet
		chmod +x "$bin/$program.part"
		mv "$bin/$program.part" "$bin/$program"
	done
}

if [ -n "${WEIR_KUBE_BIN:-}" ]; then
	link_from "$WEIR_KUBE_BIN"
elif ! installed; then
	echo "Getting Kubernetes $version" >&2
	from_conda || from_release
fi

if ! "$bin/helm" version --short 2>/dev/null | grep -qF "v$helm_version"; then
	echo "Getting Helm $helm_version" >&2
	if conda_create helm "kubernetes-helm=$helm_version"; then
		ln -sf "$root/.tools/helm/bin/helm" "$bin/helm"
	else
		GOBIN=$bin go install -ldflags "-X helm.sh/helm/v4/internal/version.version=v$helm_version" "helm.sh/helm/v4/cmd/helm@v$helm_version"
	fi
fi

if ! "$bin/flux" --version 2>/dev/null | grep -qF "$flux_version" || [ ! -x "$bin/cosign" ]; then
	echo "Getting Flux $flux_version and Cosign" >&2
	conda_create flux "flux=$flux_version" "cosign=3" && PATH=$root/.tools/flux/bin:$PATH
	for program in flux cosign; do
		found=$(command -v $program) || {
			echo "The tests need $program: install micromamba or conda, or put it on the PATH" >&2
			exit 1
		}
		ln -sf "$found" "$bin/$program"
	done
fi

if [ ! -x "$bin/etcd" ] || [ "$root/tools/go.sum" -nt "$bin/etcd" ]; then
	echo "Building etcd" >&2
	go -C "$root/tools" build -o "$bin/etcd" go.etcd.io/etcd/server/v3
	touch "$bin/etcd"
fi
