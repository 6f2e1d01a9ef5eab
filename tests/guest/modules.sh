# shellcheck shell=bash disable=SC2154,SC2034 # shares its variables with tests/guest/launch
# Builds the drivers that Debian does not ship, for exactly the kernel in the cache.

model_source=$(realpath "$here/../mlx5-model")

# keep_build_tree ROOT DESTINATION keeps the headers, kbuild's tools and the packed source.
keep_build_tree() {
	mkdir -p "$2/usr/lib"
	mv "$1/usr/src" "$2/usr/"
	mv "$1"/usr/lib/linux-kbuild-* "$2/usr/lib/"
	# Debian's makefile names the other half of the headers by its installed path.
	sed -i "s|/usr/src|$kernel_folder&|" "$2"/usr/src/linux-headers-*-"$arch"/Makefile
	# Without this file kbuild makes no BTF, which needs pahole.
	rm -f "$2"/usr/src/linux-headers-*-"$arch"/vmlinux
	if [[ $kernel == newest ]]; then give_tools_their_libc "$2"; fi
}

# The tools of a later Debian release need its libc, so each becomes a script that loads it.
give_tools_their_libc() {
	local loader tool
	unpack_packages "$1/libc" libc6
	loader=$kernel_folder/$(cd "$1" && find libc -type f -name 'ld-linux*')
	find "$1/usr/lib" "$1/usr/src" -type f -executable | while read -r tool; do
		cmp -sn 4 "$tool" <(printf '\177ELF') || continue
		mv "$tool" "$tool.elf"
		# shellcheck disable=SC2016 # for the script
		printf '#!/bin/sh\nexec "%s" --argv0 "$0" --library-path "%s" "$0.elf" "$@"\n' \
			"$loader" "${loader%/*}" >"$tool"
		chmod +x "$tool"
	done
}

# kbuild FOLDER [ARGUMENT...]. This machine's gcc may be older than the one that built the kernel.
kbuild() {
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$kernel_folder"/usr/src/linux-headers-*-"$arch" M="$1" \
		CC=gcc CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT= CONFIG_DEBUG_INFO_BTF_MODULES= \
		KCFLAGS=-g0 "${@:2}" modules
}

copy_siw() {
	xz -dc -T0 "$kernel_folder"/usr/src/linux-source-*.tar.xz |
		tar -xC "$1" --strip-components=5 --wildcards '*/drivers/infiniband/sw/siw/*'
}

copy_mlx5_model() {
	cp "$model_source"/{Kbuild,*.[ch]} "$1"
}

# build_driver NAME [KBUILD-ARGUMENT...]
build_driver() {
	local work=$driver.partial
	echo "guest: building $1 for Linux $(ls "$kernel_folder/lib/modules")" >&2
	rm -rf "$work"
	mkdir "$work"
	"copy_$1" "$work"
	kbuild "$work" "${@:2}" >"$work/log" 2>&1 || die "cannot build $1: $(<"$work/log")"
	mv "$work/$1.ko" "$driver"
	rm -rf "$work"
}

# Sets driver to the module that the device needs, if the kernel lacks it.
prepare_driver() {
	case $device in
	rxe) driver='' ;;
	siw)
		driver=$kernel_folder/siw.ko
		cached "$driver" build_driver siw CONFIG_RDMA_SIW=m
		;;
	mlx5)
		driver=$kernel_folder/mlx5_model-$(cat "$model_source"/{Kbuild,*.[ch]} | fingerprint).ko
		cached "$driver" build_driver mlx5_model
		;;
	esac
}
