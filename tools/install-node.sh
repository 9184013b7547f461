#!/bin/sh
# Installs what make test-node needs besides the programs of install.sh, from Debian and conda-forge.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/.tools/bin
PATH=$PATH:/usr/sbin:/sbin

if [ "$(id -u)" != 0 ]; then
	echo "make test-node needs root, since it runs a kubelet" >&2
	exit 1
fi

missing=
for pair in apt-ftparchive:apt-utils buildah:buildah containerd:containerd dnsmasq:dnsmasq-base \
	docker-registry:docker-registry git:git ip:iproute2 iptables:iptables mmdebstrap:mmdebstrap openssl:openssl \
	runc:runc script:bsdutils sshd:openssh-server /usr/lib/cni/bridge:containernetworking-plugins; do
	command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
	echo "Getting$missing" >&2
	apt-get update -qq
	# shellcheck disable=SC2086 # a list of words
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing debian-archive-keyring >/dev/null
fi

# The node's programs must be of the API server's version, and conda-forge has them all in one package.
from=$(dirname "$(readlink -f "$bin/kube-apiserver")")
version=$("$bin/kube-apiserver" --version | sed 's/.* v//')
if ! "$from/kubelet" --version 2>/dev/null | grep -qF "v$version"; then
	from=$root/.tools/node/bin
fi
if ! "$from/kubelet" --version 2>/dev/null | grep -qF "v$version"; then
	conda=$(command -v micromamba || command -v conda) || {
		echo "make test-node needs the kubelet $version: install micromamba or conda" >&2
		exit 1
	}
	echo "Getting the kubelet $version" >&2
	rm -rf "$root/.tools/node"
	"$conda" create --quiet --yes --prefix "$root/.tools/node" --override-channels --channel conda-forge \
		"kubernetes-server=$version" >/dev/null
fi
for program in kubelet kube-proxy kube-scheduler; do
	[ "$from/$program" -ef "$bin/$program" ] || ln -sf "$from/$program" "$bin/$program"
done
