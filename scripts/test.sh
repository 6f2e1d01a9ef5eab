# shellcheck shell=bash disable=SC2154 # the tables come from stages.sh, the folders from build.sh
# Runs stages side by side, one for each core, and adds up their results.

count_lines() {
	grep -ac "^$1 " "${@:2}" || true
}

# not_applicable FORMAT LOG... prints how many tests need what their device lacks, if any do.
not_applicable() {
	local count
	count=$(cat "${@:2}" | count_lines n/a)
	# shellcheck disable=SC2059 # the caller's format
	if ((count)); then printf "$1" "$count"; fi
}

# totals LOG... prints the closing line, and fails if the run did.
totals() {
	local passed failed skipped
	passed=$(cat "$@" | count_lines ok)
	failed=$(cat "$@" | count_lines FAIL)
	skipped=$(cat "$@" | count_lines skip)
	if ((skipped)); then
		echo "$passed passed, $failed failed, $skipped skipped"
		[[ ${CI-} != true ]] || return 1
	else
		echo "$passed passed, $failed failed"
	fi
	((failed == 0))
}

# A stage that ends badly, or runs nothing, fails even if none of its tests did.
record_ending() {
	local name=$1 status=$2 log=$3
	(($(count_lines FAIL "$log") == 0)) || return 0
	if ((status != 0)) && ! { [[ ${CI-} == true ]] && tail -n 1 "$log" | grep -q ' skipped$'; }; then
		printf '\nFAIL %s: the stage ended with status %s\n' "$name" "$status" >>"$log"
	elif (($(count_lines '\(ok\|skip\)' "$log") == 0)); then
		printf '\nFAIL %s: the stage ran no test\n' "$name" >>"$log"
	fi
}

report_stage() {
	local name=$1 seconds=$2 log=$3
	printf '%-13s %4d s  %s%s\n' "$name" "$seconds" "$(totals "$log" || true)" \
		"$(not_applicable ', %d not applicable' "$log")"
	if grep -aq '^\(FAIL\|skip\) ' "$log"; then
		sed -E '/^(ok |n\/a |[0-9]+ passed, |$)/d; s/^/  /' "$log"
	fi
}

run_stage() {
	local name=$1 log=$logs/stage-$1.log start=$SECONDS status=0
	# In the background, because "||" would switch off "set -e" inside the stage.
	(
		cd "$top" || exit
		if [[ ${stage_build[$name]} != - ]]; then build "${stage_build[$name]}"; fi
		eval "${stage_command[$name]}"
	) >"$log" 2>&1 &
	wait $! || status=$?
	record_ending "$name" "$status" "$log"
	locked report report_stage "$name" $((SECONDS - start)) "$log"
}

# Background jobs ignore the terminal's interrupt, so each stage has a process group to end.
stop_stages() {
	local group
	for group in $(jobs -p); do kill -- "-$group" 2>/dev/null || true; done
	wait
	exit 130
}

run_stages() {
	local name files=() running=0
	mkdir -p "$logs"
	trap stop_stages INT TERM HUP
	for name; do
		# One more than there are cores, since the tests spend a part of their time waiting.
		if ((running++ > $(nproc))); then wait -n || true; fi
		files+=("$logs/stage-$name.log")
		echo "FAIL $name: the stage did not start" >"${files[-1]}"
		set -m
		run_stage "$name" </dev/null &
		set +m
	done
	wait
	echo "Finished in $SECONDS s; each stage's output is in ${logs#"$PWD/"}."
	not_applicable '%d not applicable, for they need what their device lacks.\n' "${files[@]}"
	totals "${files[@]}"
}

# choose STAGE adds it to the caller's chosen.
choose() {
	[[ " ${chosen[*]} " == *" $1 "* ]] || chosen+=("$1")
}

command_test() {
	local name chosen=() groups=(build) more
	while (($#)); do
		case $1 in
		--device=*) set -- '' --device "${1#*=}" "${@:2}" ;;
		--device)
			[[ -n ${2-} ]] || die "--device needs a name" 2
			add_device_stage "$2"
			choose device
			shift
			;;
		--quick)
			for name in "${stages[@]}"; do
				[[ ${stage_packages[$name]} == *guest* ]] || choose "$name"
			done
			;;
		-h | --help) command_help && exit ;;
		*)
			[[ -n $1 && -n ${stage_command[$1]-} ]] ||
				die "unknown stage '$1'; there are: ${stages[*]}" 2
			choose "$1"
			;;
		esac
		shift
	done
	((${#chosen[@]})) || chosen=("${stages[@]}")
	# Each stage has its own device.
	unset RBK_TEST_DEVICE

	for name in "${chosen[@]}"; do
		read -ra more <<<"${stage_packages[$name]}"
		groups+=("${more[@]}")
	done
	need_packages "${groups[@]}"
	echo "Running ${chosen[*]}"
	run_stages "${chosen[@]}"
}
