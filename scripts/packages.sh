# shellcheck shell=bash
# The packages that each job needs, by names that Debian 12 and 13 share.

declare -A packages=(
	[build]='gcc libc6-dev make autoconf automake libtool pkgconf scdoc protobuf-c-compiler
		libprotobuf-c-dev libibverbs-dev librdmacm-dev ibverbs-providers libevent-dev
		libsystemd-dev libjson-c-dev libncurses-dev libsmartcols-dev uthash-dev'
	[guest]='busybox-static cpio iproute2'
	[kernel]='debian-archive-keyring kmod libelf-dev xz-utils zstd'
	[tests]='libcmocka-dev iproute2 rdmacm-utils ibverbs-utils protobuf-compiler python3
		python3-protobuf'
	[abi]='binutils clang g++ protobuf-compiler python3 python3-protobuf'
	[model]='ibverbs-utils perftest rdmacm-utils'
	[programs]='fio ibverbs-utils iproute2 libfabric-bin libpython3-dev netpipe-openmpi openmpi-bin
		perftest python3 rdmacm-utils ucx-utils'
	[arm64]='clang llvm libc6-dev-arm64-cross'
	[systemd]='systemd'
	[python]='python3-dev python3-numpy python3-pip python3-setuptools python3-wheel'
	[bench]='libucx-dev perftest ucx-utils valgrind'
	[fuzz]='clang libclang-rt-dev llvm g++'
	[image]='buildah mmdebstrap uidmap'
	[container]='conmon crun'
	[api]='curl openssl python3'
	[node]='containernetworking-plugins crun procps'
	[coverage]='gcovr'
	# The released packages, from which an upgrade is tested, are built with inih.
	[packaging]='build-essential debhelper lintian bash-completion ibverbs-utils libcmocka-dev
		libinih-dev systemd git dh-python pybuild-plugin-pyproject python3-venv python3-wheel-whl'
	[lint]='clang-format-19 clang-tidy shellcheck pyflakes3 mypy libcmocka-dev libucx-dev
		valgrind'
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

# The package prometheus would start a server if installed. In Debian 12 it has promtool too.
need_promtool() {
	local tools=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker/tools work package
	PATH=$PATH:$tools
	! { command -v promtool && command -v prometheus; } >/dev/null || return 0
	echo "Unpacking prometheus and promtool into $tools"
	mkdir -p "$tools"
	work=$(mktemp -d "$tools/partial.XXXXXX")
	if ! download_prometheus "$work" 2>/dev/null; then
		as_root apt-get -qq update || true
		quietly prometheus download_prometheus "$work"
	fi
	for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work"; done
	mv "$work"/usr/bin/{prometheus,promtool} "$tools"
	rm -rf "$work"
}

# download_prometheus FOLDER
download_prometheus() (
	cd "$1" && { apt-get -qq download prometheus promtool || apt-get -qq download prometheus; }
)

# Prints the path of the package with rdma-core's Python tests, which is not installed since it
# would bring rdma-core's services with it.
pyverbs_package() {
	local version folder work
	version=$(dpkg-query -Wf '${Version}' "libibverbs1:$(dpkg --print-architecture)")
	folder=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker/pyverbs-$version
	if [[ ! -d $folder ]]; then
		mkdir -p "${folder%/*}"
		work=$(mktemp -d "$folder.XXXXXX")
		quietly pyverbs env -C "$work" apt-get -qq download "python3-pyverbs=$version"
		mv -T "$work" "$folder" || rm -rf "$work"
	fi
	echo "$folder"/*.deb
}

# need_packages GROUP...
need_packages() {
	local group wanted=() missing
	command -v dpkg-query >/dev/null || die "this needs Debian 12 or 13; elsewhere, build as docs/operating.md says"
	# Guests boot the cached kernels, and the lint reads their headers.
	if [[ " $* " =~ \ (guest|lint)\  ]]; then set -- "$@" kernel; fi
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
