# shellcheck shell=bash disable=SC2154,SC2034 # shares its variables with tests/guest/launch
# Keeps a cache of Debian kernels, unpacked and never installed, each with an initramfs.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker
modules=(virtio_pci 9pnet_virtio 9p overlay crc32_generic rdma_ucm rdma_rxe dummy veth virtio_net)

kernel_package() {
	local meta=linux-image-$kernel-$arch
	if [[ $kernel == 6.1 ]]; then meta=linux-image-$arch; fi
	LC_ALL=C apt-cache depends "$meta" 2>/dev/null | grep -om1 "linux-image-$kernel\.[0-9].*"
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

# copy_modules ROOT DESTINATION, numbered in the order in which they must be loaded.
copy_modules() {
	local release file number=100
	release=$(ls "$1/lib/modules")
	depmod -b "$1" "$release"
	mkdir "$2"
	modprobe -C /dev/null -d "$1" -S "$release" --show-depends -a "${modules[@]}" >"$1/order"
	while read -r file; do
		number=$((number + 1))
		xz -dcf "$file" >"$2/$number-$(basename "$file" .xz)"
	done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' "$1/order")
}

# unpack_kernel DESTINATION keeps only the image and the modules.
unpack_kernel() {
	local work=$1.partial package
	package=$(kernel_package) ||
		die "apt knows no Linux $kernel; enable bookworm-security and run apt-get update"
	echo "guest: unpacking $package into $cache" >&2
	rm -rf "$work"
	mkdir -p "$work/kept"
	(cd "$work" && apt-get -qq download "$package") 2>"$work/errors" ||
		die "cannot download $package; try apt-get update: $(<"$work/errors")"
	dpkg-deb -x "$work"/*.deb "$work/root"
	[[ -d $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
	copy_modules "$work/root" "$work/kept/modules"
	if [[ $arch == amd64 ]]; then
		extract_vmlinux "$work"/root/boot/vmlinuz-* >"$work/kept/image"
	else
		cp "$work"/root/boot/vmlinuz-* "$work/kept/image"
	fi
	mv "$work/kept" "$1"
	rm -rf "$work"
}

# build_initrd KERNEL-FOLDER DESTINATION
build_initrd() {
	local tree=$2.tree
	rm -rf "$tree"
	mkdir -p "$tree"/{bin,dev,proc,sys,host,changes,guest}
	cp -r "$1/modules" "$tree/"
	install -m 755 /bin/busybox "$tree/bin/"
	install -m 755 "$here/init" "$tree/"
	(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$2.partial"
	mv "$2.partial" "$2"
	rm -rf "$tree"
}

fingerprint() {
	cksum | cut -d' ' -f1
}

kernel_folder() {
	echo "$cache/linux-$kernel-$arch-$(fingerprint <<<"${modules[*]}")"
}

# Succeeds if each kernel is in the cache or known to apt.
has_kernels() {
	local kernel
	for kernel in 6.1 6.12; do
		[[ -d $(kernel_folder) ]] || kernel_package >/dev/null || return
	done
}

# Sets image and initrd. Their names follow from what is in them, so checkouts can share the cache.
prepare_kernel() {
	local folder lock
	folder=$(kernel_folder)
	image=$folder/image
	initrd=$folder/initrd-$(fingerprint <"$here/init")
	[[ -e $initrd ]] && return

	mkdir -p "$cache"
	exec {lock}>"$folder.lock"
	flock "$lock"
	[[ -d $folder ]] || unpack_kernel "$folder"
	[[ -e $initrd ]] || build_initrd "$folder" "$initrd"
	exec {lock}>&-
}
