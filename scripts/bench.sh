# shellcheck shell=bash
# Runs each row of tests/bench where it belongs: on this machine, or in a guest.

bench_help() {
	cat <<-'END'
		Usage: ./run bench [OPTION...] [ROW-GLOB...]

		Measures the rows named, or all, against their baselines; see docs/performance.md.

		  --quick         take fewer samples, and skip rows that are slow to set up unless named
		  --json FILE     write the results to FILE too
		  --device NAME   use this machine's RDMA device in place of a guest
		  --list          name the rows, and where each runs
	END
}

# run_bench_rows LIST DEVICE JSON [OPTION...], with LIST as "bench --list" prints it.
run_bench_rows() (
	local device=$2 json=$3 where name native=() guest=() model=() status=0
	while read -r where name; do
		case $where in
		model) model+=("$name") ;;
		guest) if [[ $device ]]; then native+=("$name"); else guest+=("$name"); fi ;;
		*) native+=("$name") ;;
		esac
	done <<<"$1"
	((${#guest[@]} + ${#model[@]} == 0)) || need_packages guest

	scratch=$(mktemp -d -t rdmabroker-bench.XXXXXX)
	trap 'rm -rf "$scratch"' EXIT
	local bench=(env "PYTHONPATH=${python_package:?}" bench --json "$scratch/results" --append "${@:4}")
	if ((${#native[@]})); then
		echo "On this machine:"
		natively plain "${bench[@]}" ${device:+--device "$device"} "${native[@]}" || status=$?
	fi
	if ((${#guest[@]})); then
		echo "In a guest, on Soft-RoCE; these are not hardware figures:"
		in_guest --memory 3G --share "$scratch" --timeout 3600 "${bench[@]}" "${guest[@]}" || status=$?
	fi
	if ((${#model[@]})); then
		echo "In a guest, on the mlx5 model:"
		in_guest --device mlx5 --cpus 1 --share "$scratch" "${bench[@]}" "${model[@]}" || status=$?
	fi
	if [[ -n $json && -e $scratch/results ]]; then cat "$scratch/results" >"$json"; fi
	exit "$status"
)

build_bench() {
	# A build that was configured before UCX was installed must look again.
	grep -qs '^UCX_LIBS = .*ucp' "${builds:?}/plain/Makefile" || rm -f "$builds/plain/options"
	build_python
	build plain bench-stage
}

command_bench() {
	local json='' device='' list=false options=() globs=() rows
	while (($#)); do
		case $1 in
		--json=* | --device=*) set -- '' "${1%%=*}" "${1#*=}" "${@:2}" ;;
		--json | --device)
			[[ -n ${2-} && $2 != --* ]] || die "$1 needs a value" 2
			printf -v "${1#--}" %s "$2" && shift
			;;
		--quick) options+=("$1") ;;
		--list) list=true ;;
		-h | --help) bench_help && exit ;;
		-*) die "unknown option $1; see ./run bench --help" 2 ;;
		*) globs+=("$1") ;;
		esac
		shift
	done
	# Found out now, and not after minutes of measuring.
	[[ -z $json ]] || : >>"$json" || die "cannot write $json" 2

	need_packages build bench python
	build_bench
	rows=$(natively plain bench --list "${options[@]}" "${globs[@]}")
	if $list; then echo "$rows"; else run_bench_rows "$rows" "$device" "$json" "${options[@]}"; fi
}
