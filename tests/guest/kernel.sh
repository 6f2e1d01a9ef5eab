# shellcheck shell=bash disable=SC2154,SC2034 # shares its variables with tests/guest/launch
# Keeps a cache of Debian kernels, unpacked and never installed. Each has its image, some modules,
# its headers and its source, all of one version.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker
boot_modules=(virtio_pci 9pnet_virtio 9p overlay crc32_generic rdma_ucm rdma_rxe dummy veth
	virtio_net)
# The guest loads these when it first needs them.
later_modules=(crc32c_generic libcrc32c 8021q bonding bridge macvlan ipvlan)

# Sets the suites that have the kernel, and the package that depends on its latest build.
choose_suites() {
	case $kernel in
	6.1) suites=(bookworm bookworm-security) meta=linux-image-$arch ;;
	6.12) suites=(bookworm bookworm-security) meta=linux-image-6.12-$arch ;;
	newest) suites=(trixie trixie-backports) meta=linux-image-$arch ;;
	esac
}

# Prints NAME=VERSION for each package of the kernel. Newer ones have image and modules apart.
kernel_packages() {
	local image headers version name
	image=$(dependencies "$meta" '^linux-image-[0-9]') || return
	headers=${image/image/headers}
	version=$(newest_version "$headers")
	[[ $version =~ ^[0-9]+\.[0-9]+ ]] || return
	for name in "linux-source-${BASH_REMATCH[0]}" "$image" "$headers" \
		$(dependencies "$image" '^linux-(binary|modules|base)-[0-9]') \
		$(dependencies "$headers" '^linux-(headers|kbuild)-[0-9]'); do
		echo "$name=$version"
	done
}

# read_number FILE OFFSET BYTES
read_number() {
	od -An -tu"$3" -j"$2" -N"$3" "$1"
}

# A bzImage spends seconds of emulated time on unpacking itself, and QEMU can boot what is inside.
# The offsets are those of the x86 boot protocol; the payload ends with 4 bytes of its size.
extract_vmlinux() {
	local start length
	start=$((($(read_number "$1" 497 1) + 1) * 512 + $(read_number "$1" 584 4)))
	length=$(($(read_number "$1" 588 4) - 4))
	dd if="$1" iflag=skip_bytes,count_bytes skip="$start" count="$length" bs=1M status=none |
		zstd -dcq
}

# keep_image ROOT DESTINATION
keep_image() {
	local file
	file=$(find "$1" -type f -name 'vmlinuz*' -print -quit)
	if [[ $arch == amd64 ]]; then extract_vmlinux "$file" >"$2"; else cp "$file" "$2"; fi
}

# module_files ROOT MODULE... prints their files and those that they need, in the order of loading.
# A name that this kernel lacks, or has built in, gives nothing.
module_files() {
	{ modprobe -q -C /dev/null -d "$1" -S "$(ls "$1/lib/modules")" --show-depends -a "${@:2}" || true; } |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

# keep_modules ROOT DESTINATION-ROOT. They are kept uncompressed, which spares the guest's time.
keep_modules() {
	local release file kept
	release=$(ls "$1/lib/modules")
	kept=$2/lib/modules/$release
	mkdir -p "$kept"
	depmod -b "$1" "$release"
	module_files "$1" "${boot_modules[@]}" "${later_modules[@]}" | while read -r file; do
		xz -dcf "$file" >"$kept/$(basename "$file" .xz)"
	done
	cp "$1/lib/modules/$release"/modules.{builtin,builtin.modinfo,order} "$kept/"
	depmod -b "$2" "$release"
}

fetch_kernel() {
	local work=$kernel_folder.partial suites meta packages
	rm -rf "$work"
	mkdir -p "$work"/{kept,root/usr/lib}
	choose_suites
	open_suites "$work/apt" "${suites[@]}"
	mapfile -t packages < <(kernel_packages)
	((${#packages[@]})) ||
		die "found no $meta in ${suites[*]} on this machine's mirrors. $(<"$work/apt/errors")"
	echo "guest: unpacking Linux ${packages[0]#*=} into $cache" >&2
	unpack_packages "$work/root" "${packages[@]}"
	[[ -d $work/root/lib/modules ]] || ln -s usr/lib "$work/root/lib"
	keep_image "$work/root" "$work/kept/image"
	keep_modules "$work/root" "$work/kept"
	keep_build_tree "$work/root" "$work/kept"
	mv "$work/kept" "$kernel_folder"
	rm -rf "$work"
}

build_initrd() {
	local tree=$initrd.tree file number=100
	rm -rf "$tree"
	mkdir -p "$tree"/{bin,dev,proc,sys,host,changes,guest,modules}
	module_files "$kernel_folder" "${boot_modules[@]}" | while read -r file; do
		cp "$file" "$tree/modules/$((++number))-${file##*/}"
	done
	install -m 755 /bin/busybox "$tree/bin/"
	install -m 755 "$here/init" "$tree/"
	(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$initrd.partial"
	mv "$initrd.partial" "$initrd"
	rm -rf "$tree"
}

fingerprint() {
	cksum | cut -d' ' -f1
}

# cached PATH COMMAND... runs the command, which makes PATH, unless somebody has done so.
cached() {
	local lock
	[[ ! -e $1 ]] || return 0
	mkdir -p "${1%/*}"
	exec {lock}>"$1.lock"
	flock "$lock"
	[[ -e $1 ]] || "${@:2}"
	exec {lock}>&-
}

# Names in the cache follow from what is in them, so checkouts can share it.
prepare_kernel_folder() {
	kernel_folder=$cache/linux-$kernel-$arch-$(fingerprint <<<"${boot_modules[*]} ${later_modules[*]}")
	cached "$kernel_folder" fetch_kernel
}

print_headers() {
	prepare_kernel_folder
	echo "$kernel_folder"/usr/src/linux-headers-*-"$arch"
}

# Sets image and initrd.
prepare_kernel() {
	prepare_kernel_folder
	image=$kernel_folder/image
	initrd=$kernel_folder/initrd-$(fingerprint <"$here/init")
	cached "$initrd" build_initrd
}
