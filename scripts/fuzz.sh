# shellcheck shell=bash disable=SC2154 # the folders come from build.sh
# The fuzz targets of tests/fuzz: a short pass that is the same each time, and long runs.

# Tracing comparisons would take a third of the time, nearly all of it for UBSan's own.
# shellcheck disable=SC2034 # read by build.sh
build_flags[fuzz]="-O0 -gline-tables-only -Wno-unused -Wno-unused-parameter \
-fno-sanitize-recover=all \
-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-coverage=trace-cmp \
-fsanitize-coverage-ignorelist=$top/tests/fuzz/uncounted.txt"

fuzz_targets=()
declare -A fuzz_runs fuzz_floor fuzz_files

# fuzz_target NAME RUNS FLOOR FILES. The short pass makes that many runs, and fails if they reach
# fewer edges than the floor, as they would if the seeds had stopped working. FILES is a pattern
# for the source that the target is about.
fuzz_target() {
	fuzz_targets+=("$1")
	fuzz_runs[$1]=$2 fuzz_floor[$1]=$3 fuzz_files[$1]=$4
}

fuzz_target requests    300   7000 'daemon/(server|requests|queue|region|tenant|memory)/'
fuzz_target rings       500   1700 'daemon/device/(relay/|local/(addr|back|data|exec|mem|rec|short|turn))'
fuzz_target replies     500   2700 'lib/'
fuzz_target record      300   4300 'daemon/(record|restart|region|tenant)/'
fuzz_target config      1000   650 'daemon/config/'
fuzz_target keeper      300    200 'keeper/|proto/keeper[.]c'
fuzz_target verbs       100   6500 'lib/(verbs|rdmacm|extended)/'
fuzz_target mlx5        500    250 'proto/driver/mlx5'
fuzz_target metrics     50    2500 'client/commands/metrics/'
fuzz_target descriptors 3000   160 'lib/(region/descriptor|cm/endpoint-forms)[.]c'

build_fuzzers() {
	CC=clang build fuzz fuzzers
}

# fuzzer TARGET ARGUMENT... This clang's ASan cannot start where the kernel randomises addresses
# widely, and a run can be repeated only if they are fixed.
fuzzer() {
	local fixed_addresses=() options=(-timeout=30 -max_len=3072 -print_funcs=0 -reload=0)
	if setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
	if [[ -e $top/tests/fuzz/$1.dict ]]; then options+=(-dict="$top/tests/fuzz/$1.dict"); fi
	mkdir -p "$builds/fuzz/findings"
	# The mock provider checks that inline data is on the stack, from where the ASan of Debian 13's
	# clang would move it.
	ASAN_OPTIONS=detect_stack_use_after_return=0 UBSAN_OPTIONS=print_stacktrace=1 \
		"${fixed_addresses[@]}" "$builds/fuzz/tests/fuzz/$1" \
		"${options[@]}" -artifact_prefix="$builds/fuzz/findings/$1-" "${@:2}"
}

# Prints a target's seeds and kept findings, with commas between them.
kept_inputs() {
	find "$top/tests/fuzz" -type f \( -path "*/seeds/$1/*" -o -path "*/findings/$1/*" \) |
		LC_ALL=C sort | paste -sd, | tr -d '\n'
}

# edges_reached LOG
edges_reached() {
	sed -n 's/^#.* cov: \([0-9]*\) .*/\1/p' "$1" | tail -n 1
}

# show_finding LOG
show_finding() {
	grep -av '^\(#[0-9]\|INFO: \|\(UN\)\?COVERED_\|  UNCOVERED_\|stat::\)' "$1" | tail -n 120
}

short_pass() {
	local log=$logs/fuzz-short-$1.log edges
	if ! fuzzer "$1" -seed=1 -runs="${fuzz_runs[$1]}" -seed_inputs="$(kept_inputs "$1")" \
		>"$log" 2>&1; then
		show_finding "$log"
		return 1
	fi
	edges=$(edges_reached "$log")
	echo "it reached $edges edges, and should reach ${fuzz_floor[$1]}"
	((edges >= fuzz_floor[$1]))
}

fuzz_stage() {
	local target finding status=0
	build_fuzzers
	for target in "${fuzz_targets[@]}"; do
		for finding in "$top/tests/fuzz/findings/$target"/*; do
			[[ -e $finding ]] || continue
			check "fuzz/$target/${finding##*/}" fuzzer "$target" "$finding" || status=1
		done
		check "fuzz/$target" short_pass "$target" || status=1
	done
	return "$status"
}

# functions_reached TARGET LOG prints "N of N" for the target's own files.
functions_reached() {
	awk -v files="/(${fuzz_files[$1]})" '
		/^(UN)?COVERED_FUNC/ && $NF ~ files && $NF !~ /[.]h:|pb-c/ {
			all++
			reached += $1 ~ /^COVERED/
		}
		END { printf "%d of %d", reached, all }' "$2"
}

# long_run TARGET SECONDS goes on from the inputs that earlier runs have collected.
long_run() {
	local log=$logs/fuzz-$1.log corpus=$builds/fuzz/corpus/$1 start=$SECONDS status=0
	mkdir -p "$corpus"
	fuzzer "$1" -max_total_time="$2" -print_final_stats=1 -print_coverage=1 \
		-entropic_scale_per_exec_time=1 \
		-seed_inputs="$(kept_inputs "$1")" "$corpus" >"$log" 2>&1 || status=1
	printf '%-12s %5d s %10s executions %6s edges  %s functions\n' "$1" $((SECONDS - start)) \
		"$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
		"$(edges_reached "$log")" "$(functions_reached "$1" "$log")"
	((status == 0)) || show_finding "$log"
	return "$status"
}

fuzz_help() {
	cat <<-END
		Usage: ./run fuzz [--seconds N] [TARGET...]

		Fuzzes each target in turn for N seconds (default 600), or until it finds a fault.
		Targets: ${fuzz_targets[*]}

		Inputs collect in build/fuzz/corpus, and one that fails goes to build/fuzz/findings.
		To see what it does: RBK_FUZZ_TRACE=1 build/fuzz/tests/fuzz/TARGET FILE
		To keep it as a test, put it in tests/fuzz/findings/TARGET.
	END
}

command_fuzz() {
	local seconds=600 chosen=() target status=0
	while (($#)); do
		case $1 in
		--seconds=*) set -- '' --seconds "${1#*=}" "${@:2}" ;;
		--seconds)
			[[ ${2-} =~ ^[1-9][0-9]{0,8}$ ]] || die "--seconds needs a number from 1" 2
			seconds=$2
			shift
			;;
		-h | --help) fuzz_help && exit ;;
		*)
			[[ -n $1 && -n ${fuzz_runs[$1]-} ]] ||
				die "unknown target '$1'; there are: ${fuzz_targets[*]}" 2
			chosen+=("$1")
			;;
		esac
		shift
	done
	((${#chosen[@]})) || chosen=("${fuzz_targets[@]}")

	need_packages build fuzz
	build_fuzzers
	for target in "${chosen[@]}"; do long_run "$target" "$seconds" || status=1; done
	return "$status"
}
