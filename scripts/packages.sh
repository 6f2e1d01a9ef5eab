# shellcheck shell=bash
# The Debian 12 packages that each job needs.

declare -A packages=(
	[build]='gcc libc6-dev make autoconf automake libtool pkgconf scdoc protobuf-c-compiler
		libprotobuf-c-dev libibverbs-dev librdmacm-dev ibverbs-providers libevent-dev
		libsystemd-dev libinih-dev libjson-c-dev libsmartcols-dev uthash-dev'
	[guest]='busybox-static cpio debian-archive-keyring kmod iproute2 xz-utils zstd'
	[tests]='libcmocka-dev iproute2 rdmacm-utils ibverbs-utils protobuf-compiler python3
		python3-protobuf'
	[abi]='binutils clang g++ protobuf-compiler python3 python3-protobuf'
	[systemd]='systemd'
	[bench]='libucx-dev perftest'
	[fuzz]='clang libclang-rt-14-dev llvm-14 libstdc++-12-dev'
	[coverage]='gcovr'
	[packaging]='build-essential debhelper lintian bash-completion libcmocka-dev systemd'
	[lint]='clang-format clang-tidy shellcheck pyflakes3 libcmocka-dev libucx-dev'
)

emulator_package() {
	case $(dpkg --print-architecture) in
	arm64) echo qemu-system-arm ;;
	*) echo qemu-system-x86 ;;
	esac
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Prints those of its arguments that are not installed.
missing_packages() {
	comm -23 <(printf '%s\n' "$@" | sort -u) <(
		dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u
	)
}

# Installing the prometheus package would start a server, so promtool alone is taken out of it.
need_promtool() {
	local tools=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker/tools work
	PATH=$PATH:$tools
	! command -v promtool >/dev/null || return 0
	echo "Unpacking promtool into $tools"
	mkdir -p "$tools"
	work=$(mktemp -d "$tools/partial.XXXXXX")
	if ! download_package prometheus "$work" 2>/dev/null; then
		as_root apt-get -qq update || true
		quietly promtool download_package prometheus "$work"
	fi
	dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xC "$work" ./usr/bin/promtool
	mv "$work/usr/bin/promtool" "$tools"
	rm -rf "$work"
}

# download_package NAME FOLDER
download_package() (
	cd "$2" && apt-get -qq download "$1"
)

# need_packages GROUP...
need_packages() {
	local group wanted=() missing
	command -v dpkg-query >/dev/null || die "this needs Debian 12; elsewhere, build as docs/operating.md says"
	for group; do
		read -rd '' -a missing <<<"${packages[$group]}" || true
		wanted+=("${missing[@]}")
		if [[ $group == guest ]]; then wanted+=("$(emulator_package)"); fi
	done
	mapfile -t missing < <(missing_packages "${wanted[@]}")

	if ((${#missing[@]})); then
		echo "Installing ${missing[*]}"
		((EUID == 0)) || command -v sudo >/dev/null ||
			die "there is no sudo; as root, run: apt-get install ${missing[*]}"
		as_root apt-get -qq update || echo "Going on with the package lists that apt has"
		quietly packages as_root env DEBIAN_FRONTEND=noninteractive \
			apt-get -q -y --no-install-recommends install "${missing[@]}"
	fi
	if [[ " $* " == *' tests '* ]]; then need_promtool; fi
}
