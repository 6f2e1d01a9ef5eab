# shellcheck shell=bash disable=SC2154 # the folders come from build.sh
# Tests and measures one of this machine's devices, and prints what a bug report needs.

report_help() {
	cat <<-'END'
		Usage: ./run report [OPTION...] DEVICE >report.txt

		Runs the integration tests on each data path of this machine's RDMA device DEVICE, and
		then the benchmark. Prints a report to attach to a bug, and exits with 1 if anything
		failed. It starts daemons of its own, and changes no link or address.

		  --tests GLOB   run only these tests; may be repeated
		  --rows GLOB    measure only these rows of ./run bench --list; may be repeated
	END
}

heading() {
	printf '\n## %s\n\n' "$1"
	if $show_progress; then echo "$1" >&2; fi
}

report_versions() {
	local commit
	commit=$(git -C "$top" describe --always --dirty 2>/dev/null || true)
	echo "rdmabroker: $(rdmabrokerd --version)${commit:+, commit $commit}"
	echo "system: $(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release)"
	echo "kernel: $(uname -srvm)"
	echo "rdma-core: $(dpkg-query -Wf '${Version}' libibverbs1)"
	echo "firmware: $(grep -s . "/sys/class/infiniband/$1/fw_ver" || echo none)"
	echo "processor: $(LC_ALL=C lscpu | sed -n '0,/^Model name: */s///p'), $(nproc) online"
	echo "user: $EUID, memlock limit $(ulimit -l)"
}

# with_daemon DEVICE DATAPATH COMMAND... runs the command beside a private daemon.
with_daemon() (
	RDMABROKER_DIR=$(mktemp -d -t rdmabroker-report.XXXXXX)
	export RDMABROKER_DIR RDMABROKER_DEVICE=$1
	rdmabrokerd --device "$1" --datapath "$2" --runtime-dir "$RDMABROKER_DIR" --config /dev/null \
		>"$RDMABROKER_DIR/log" 2>&1 &
	daemon=$! deadline=$((SECONDS + 60)) status=0
	trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -rf "$RDMABROKER_DIR"' EXIT
	until rdmabrokerctl status &>/dev/null || ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > deadline)); do
		sleep 0.1
	done
	"${@:3}" 2>&1 || status=$?
	printf '\nThe daemon logged:\n%s\n' "$(<"$RDMABROKER_DIR/log")"
	exit "$status"
)

status_and_doctor() {
	rdmabrokerctl status && echo && rdmabrokerctl doctor
}

has_direct_path() {
	with_daemon "$1" direct rdmabrokerctl devices --json | grep -E '"datapath": *"direct"' >/dev/null
}

# report_tests DEVICE DATAPATH [GLOB...]. Only in a guest may a test change links.
report_tests() {
	heading "Tests on the $2 path"
	RBK_TEST_GUEST='' RBK_TEST_ONCE=1 RBK_TEST_DEVICE=$1 RBK_TEST_DATAPATH=$2 \
		integration-tests "${@:3}" 2>&1 | sed '/^ok /d'
}

# device_rows REGEX names the benchmark's rows that use a device, but for those that match.
device_rows() {
	bench --list --quick | awk -v unwanted="$1" '$1 == "guest" && $2 !~ unwanted { print $2 }'
}

# Uses the caller's tests and rows.
write_report() {
	local device=$1 status=0 unwanted='^$'
	echo "# rdmabroker on $device, $(date -u +%F)"
	printf '\nThis report holds the addresses and GUIDs of the machine, and no rkeys.\n'
	heading Versions
	report_versions "$device"
	heading ibv_devinfo
	ibv_devinfo -v -d "$device" 2>&1 || status=1
	heading "Status and doctor, under default settings"
	with_daemon "$device" auto status_and_doctor || status=1
	report_tests "$device" relay "${tests[@]}" || status=1
	if has_direct_path "$device"; then
		report_tests "$device" direct "${tests[@]}" || status=1
	else
		heading "No direct path on this device"
		unwanted='^(direct|doorbell|python)/'
	fi
	heading Benchmark
	((${#rows[@]})) || mapfile -t rows < <(device_rows "$unwanted")
	PYTHONPATH=${python_package:?} bench --quick --device "$device" "${rows[@]}" 2>&1 || status=1
	return "$status"
}

# A failed test can print a key by name, or as a number that it compared.
hide_keys() {
	sed -uE 's/([rl]_?key"?[ =:]+)(0x)?[0-9a-f]+\b/\1(hidden)/Ig
		/^ /s/\b0x[0-9a-f]{3,8}\b/(hidden)/g'
}

command_report() {
	local device='' tests=() rows=() show_progress=true
	while (($#)); do
		case $1 in
		--tests=* | --rows=*) set -- '' "${1%%=*}" "${1#*=}" "${@:2}" ;;
		--tests | --rows)
			[[ -n ${2-} ]] || die "$1 needs a pattern" 2
			if [[ $1 == --tests ]]; then tests+=("$2"); else rows+=("$2"); fi
			shift
			;;
		-h | --help) report_help && exit ;;
		-*) die "unknown option $1; see ./run report --help" 2 ;;
		*)
			[[ -z $device ]] || die "name one device; see ./run report --help" 2
			device=$1
			;;
		esac
		shift
	done
	[[ -n $device ]] || die "name a device; 'rdma link' lists them" 2
	need_device "$device"
	need_packages build tests bench python >&2
	build plain
	build_bench
	if [[ -t 1 ]]; then show_progress=false; fi
	natively plain write_report "$device" | hide_keys
}
