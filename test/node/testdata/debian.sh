#!/bin/sh
# Usage: debian.sh DIRECTORY SUITE PACKAGE...
# Makes debian.tar, which stands in for Debian's slim image, and the repository from which its apt gets those packages.
set -eu
cd "$1"
suite=$2
shift 2
mkdir packages

# shellcheck disable=SC2016 # mmdebstrap runs each hook in a shell, with the new root as $1
PACKAGES="$*" unshare --mount mmdebstrap --quiet --variant=minbase --skip=output/dev \
	--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
	--customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only --no-install-recommends $PACKAGES' \
	--customize-hook='mv "$1"/var/cache/apt/archives/*.deb packages' \
	--customize-hook='echo "deb [trusted=yes] file:/mnt/packages ./" >"$1/etc/apt/sources.list"' \
	"$suite" debian.tar

cd packages
apt-ftparchive packages . >Packages
