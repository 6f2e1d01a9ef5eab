# shellcheck shell=bash
# Out-of-tree builds. Each is installed, with the examples and tests, under build/NAME/stage.

builds=${top:?}/build
logs=$builds/logs

# Compiling costs the sanitized builds far more than running does. So they are not optimised, and
# ASan's checks are calls. -g1 is enough for a backtrace with lines.
asan_as_calls=--param=asan-instrumentation-with-call-threshold=0
declare -A build_flags=(
	[plain]='-O2 -g1'
	[asan]="-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all $asan_as_calls"
	[coverage]='-O0 --coverage -fprofile-update=atomic -DWITH_GCOV'
	[tsan]='-O0 -g1 -fsanitize=thread'
)

# quietly LOG COMMAND... shows the command's output only if it fails.
quietly() {
	local log=$logs/$1.log
	mkdir -p "$logs"
	"${@:2}" >"$log" 2>&1 && return
	tail -n 100 "$log" >&2
	die "$1 failed; the whole output is in $log"
}

# locked NAME COMMAND... lets stages, and several runs, share one build folder.
locked() {
	mkdir -p "$builds"
	(flock 9 && "${@:2}") 9>"$builds/.$1.lock"
}

# The staged library takes the place of an installed one in a guest.
library_folder() {
	echo "/usr/lib/$(gcc -print-multiarch)"
}

generate_configure() {
	local file
	for file in configure Makefile.in \
		build-aux/{ar-lib,compile,config.guess,config.sub,depcomp,install-sh,ltmain.sh,missing,test-driver}; do
		[[ -e $top/$file ]] || quietly autoreconf autoreconf -i "$top"
	done
}

configure_build() {
	local options=(--prefix=/usr --sysconfdir=/etc --localstatedir=/var --runstatedir=/run
		--libdir="$(library_folder)" CFLAGS="${build_flags[$1]}")
	# Sanitizers make gcc warn about code that they added themselves.
	if [[ $1 == plain ]]; then options+=(--enable-werror); fi
	# The tests are built only if cmocka was there when configure ran.
	local wanted
	wanted="${options[*]} $(pkg-config --modversion cmocka 2>/dev/null || true)"

	locked source generate_configure
	[[ -e Makefile && -e options && $(<options) == "$wanted" ]] && return
	# libtool runs for most files, and starts in half the time under dash.
	CONFIG_SHELL=/bin/sh quietly "configure-$1" /bin/sh "$top/configure" "${options[@]}"
	quietly "clean-$1" make clean
	echo "$wanted" >options
}

update_build() {
	mkdir -p "$builds/$1"
	cd "$builds/$1" || exit
	configure_build "$1"
	# This may run automake, which writes to the source tree that all builds share.
	locked source quietly "refresh-$1" make am--refresh
	quietly "build-$1" make -j"$(nproc)" "$2"
}

# build NAME [TARGET]
build() {
	locked "$1" update_build "$1" "${2-stage}" || exit
}

# natively BUILD COMMAND... runs a command on this machine with a build's programs. It uses a
# copy of them, since tests change user and the checkout may lie under a private home.
natively() (
	copy=$(mktemp -d -t rdmabroker-stage.XXXXXX)
	trap 'rm -rf "$copy"' EXIT
	locked "$1" cp -a "$builds/$1/stage/." "$copy"
	PATH=$copy/usr/sbin:$copy/usr/bin:$PATH LD_LIBRARY_PATH=$copy$(library_folder) \
		RBK_TEST_SRCDIR=$top "${@:2}"
)

# in_guest [OPTION...] COMMAND... runs a command in a guest in which the plain build, or
# $guest_build, is installed.
in_guest() {
	local name options=(--install "$builds/${guest_build-plain}/stage")
	local -x RBK_TEST_SRCDIR=$top RBK_TEST_GUEST=1
	for name in $(compgen -e); do
		if [[ $name == RBK_TEST_* || $name == CI ]]; then options+=(--env "$name=${!name}"); fi
	done
	"$top/tests/guest/launch" "${options[@]}" "$@"
}
