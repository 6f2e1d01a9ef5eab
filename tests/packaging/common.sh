# shellcheck shell=bash
status=0

# check NAME runs the function NAME, which fails at its first failing command, and sets $result.
# Never call it in a condition, which would switch "set -e" off.
check() {
	local log start=$SECONDS
	log=$(mktemp)
	(
		set -eE -o pipefail
		trap 'echo "failed: $BASH_COMMAND" >&2' ERR
		"$1"
	) >"$log" 2>&1
	result=$?
	if ((result == 0)); then
		echo "ok packaging/$1 ($((SECONDS - start)) s)"
	else
		echo "FAIL packaging/$1"
		tail -n 60 "$log" | sed 's/^/    /'
		status=1
	fi
	rm -f "$log"
}

# require NAME is a check that the later ones depend on.
require() {
	check "$1"
	((result == 0)) || finish
}

# same WANTED GOT
same() {
	[[ $1 == "$2" ]] && return
	echo "wanted '$1', got '$2'"
	return 1
}

finish() {
	exit "$status"
}
