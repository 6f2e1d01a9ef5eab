# shellcheck shell=bash disable=SC2154 # the folders come from build.sh
# Compiles the library for arm64, and looks for the barriers that order it against an adapter.

# compile_for_arm64 FILE... Headers that are the same on every processor come from this machine.
compile_for_arm64() {
	local flags
	# shellcheck disable=SC2016 # for make
	flags=$(make -sC "$builds/plain" --eval 'flags: ; @echo $(DEFS) $(lib_librdmabroker_la_CFLAGS)' flags) || return
	# shellcheck disable=SC2086 # several words
	printf '%s\n' "$@" | xargs -d '\n' -P "$(nproc)" -I{} \
		clang --target=aarch64-linux-gnu -O2 $flags -Werror -include "$builds/plain/config.h" \
		-I. -Ilib -Iproto/include -I"$builds/plain" -nostdlibinc -isystem /usr/aarch64-linux-gnu/include \
		-idirafter /usr/include -c {} -o "$builds/arm64/{}.o"
}

# The driver's posting is inlined into direct.c.
mlx5_path_has() {
	llvm-objdump -d "$builds"/arm64/{proto/driver/mlx5*,lib/queue/direct}*.o |
		grep -E "\s${1/ /\\s+}\$"
}

arm64() {
	local barrier sources status=0
	mapfile -t sources < <(find lib proto -name '*.c' ! -name '*.pb-c.c')
	rm -rf "$builds/arm64"
	find lib proto -type d -printf "$builds/arm64/%p\0" | xargs -0 mkdir -p
	check arm64/library_compiles compile_for_arm64 "${sources[@]}" || return
	for barrier in 'dmb oshst' 'dsb st' 'dmb oshld'; do
		check "arm64/mlx5_has_${barrier/ /_}" mlx5_path_has "$barrier" || status=1
	done
	return "$status"
}
