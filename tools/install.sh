#!/bin/sh
# Puts etcd and the Kubernetes programs that the tests run into .tools/bin.
# They come from $WEIR_KUBE_BIN if that is set, else from conda-forge with
# micromamba or conda, else from the official release downloads.
set -eu

version=1.34.3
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

from_conda() {
	for conda in micromamba conda; do
		command -v $conda >/dev/null || continue
		rm -rf "$root/.tools/kube"
		$conda create --quiet --yes --prefix "$root/.tools/kube" --override-channels --channel conda-forge \
			"kubernetes-server=$version" "kubernetes-client=$version" >/dev/null && link_from "$root/.tools/kube/bin" && return
	done
	return 1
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

if [ ! -x "$bin/etcd" ] || [ "$root/tools/go.sum" -nt "$bin/etcd" ]; then
	echo "Building etcd" >&2
	go -C "$root/tools" build -o "$bin/etcd" go.etcd.io/etcd/server/v3
	touch "$bin/etcd"
fi
