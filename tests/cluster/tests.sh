# shellcheck shell=bash
# A test is a function, and fails at its first command that does.

# run_tests GROUP FUNCTION... stops at a failure, since each test builds on those before it.
run_tests() {
	local name
	for name in "${@:2}"; do
		# In the background, because "if" would switch off "set -e" inside.
		(
			set -eE
			trap 'echo "failed: $BASH_COMMAND" >&2' ERR
			"$name"
		) >"logs/$name.log" 2>&1 &
		if wait $!; then
			echo "ok $1/$name"
		else
			echo "FAIL $1/$name"
			sed 's/^/    /' "logs/$name.log"
			return 1
		fi
	done
}

# expect PATTERN COMMAND... compares all that the command prints.
expect() {
	local output
	output=$("${@:2}")
	# shellcheck disable=SC2053 # a pattern
	[[ $output != $1 ]] || return 0
	echo "${*:2} printed '$output', and not '$1'"
	return 1
}

# refused TEXT COMMAND... expects the command to fail, and to give this reason.
refused() {
	local output
	if output=$("${@:2}" 2>&1); then
		echo "${*:2} succeeded: $output"
		return 1
	fi
	expect "*$1*" echo "$output"
}
