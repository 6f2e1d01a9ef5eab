# shellcheck shell=bash
# Builds the Containerfile with no registry: its base is made from the machine's Debian mirror.

image_name=localhost/rdmabroker

# Prints the path of a minimal Debian of this machine's release, which can run what is built here.
base_tarball() (
	# shellcheck source=tests/guest/apt.sh
	source "${top:?}/tests/guest/apt.sh"
	arch=$(dpkg --print-architecture)
	suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	tarball=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker/base-$suite-$arch.tar
	if [[ ! -e $tarball ]]; then
		mkdir -p "${tarball%/*}"
		partial=$(mktemp "$tarball.XXXXXX")
		trap 'rm -f "$partial"' EXIT
		# shellcheck disable=SC2016 # apt expands it
		eval "$(apt-config shell proxy Acquire::http::Proxy)"
		quietly image-base mmdebstrap --variant=apt --format=tar \
			--aptopt="Acquire::http::Proxy \"${proxy-}\"" \
			--dpkgopt={force-unsafe-io,'path-exclude=/usr/share/'{doc,info,locale,man}'/*'} \
			"$suite" "$partial" "$(sources_for "$suite" | head -n 1)"
		mv "$partial" "$tarball"
	fi
	echo "$tarball"
)

# in_store STORE ARGUMENT... runs buildah on images that are apart from the user's own.
in_store() {
	buildah --root "$1/images" --runroot "$1/run" --storage-driver overlay "${@:2}"
}

# build_image STORE [INSTALLED]. With a tree such as build/plain/stage, it compiles nothing.
build_image() {
	local base container options=()
	base=$(base_tarball) || exit
	container=$(in_store "$1" from scratch)
	quietly image-base in_store "$1" add "$container" "$base" /
	quietly image-base in_store "$1" commit --rm "$container" localhost/base
	if (($# > 1)); then options=(--build-context "installed=$2"); fi
	quietly image in_store "$1" build --isolation chroot --pull-never --tag "$image_name" \
		--build-arg BASE=localhost/base "${options[@]}" "${top:?}"
}

# Its files may belong to the subordinate ids of a user other than root.
remove_store() {
	if ((EUID == 0)); then rm -rf "$1"; else buildah unshare rm -rf "$1"; fi
}

# image_archive FILE [INSTALLED] writes the image to a file. For an OCI archive buildah would
# compress the layers, and unpacking those is slow under emulation.
image_archive() (
	store=$(mktemp -d -t rdmabroker-image.XXXXXX)
	trap 'remove_store "$store"' EXIT
	build_image "$store" "${@:2}"
	quietly image-archive in_store "$store" push "$image_name" "docker-archive:$1:$image_name:latest"
)

# podman is only unpacked, since installing it would start its service. The guest reads the image
# where buildah has left it, which spares it a slow import.
container_stage() (
	store=$(mktemp -d -t rdmabroker-image.XXXXXX)
	trap 'remove_store "$store"' EXIT
	quietly podman env -C "$store" apt-get -qq download podman
	dpkg-deb -x "$store"/podman_*.deb "$store/podman"
	build_image "$store" "${builds:?}/plain/stage"
	in_guest --cpus 1 --timeout 1200 tests/container/run "$store/podman/usr/bin/podman" "$store/images"
)
