# shellcheck shell=bash disable=SC2154 # the folders come from build.sh
# Which lines of the product the unit and integration tests run. A killed process counts for nothing.

# Tests run programs as other users, who can add to the counts only if the files are there for them.
prepare_counts() (
	cd "$builds/coverage" || exit
	umask 0
	mkdir -p "$1$PWD"
	find . -name '*.gcno' -exec cp --parents -t "$1$PWD" {} +
	find "$1" -name '*.gcno' | sed 's/gcno$/gcda/' | xargs -d '\n' touch
	chmod -R a+rwX "$1"
)

coverage_natively() {
	GCOV_PREFIX=$1 RBK_TEST_ONCE=1 natively coverage unit-tests &&
		GCOV_PREFIX=$1 RBK_TEST_ONCE=1 on_local coverage
}

# The counts are kept in the guest's memory until the end, since a shared folder is slow.
# shellcheck disable=SC2016 # for the guest's shell
coverage_on_rxe() {
	guest_build=coverage RBK_TEST_ONCE=rest RBK_TEST_DEVICE=rxe0 RBK_TEST_DATAPATH=$2 \
		in_guest --share "$1" --timeout 3600 sh -c '
		cp -a "$0" /tmp/counts
		GCOV_PREFIX=/tmp/counts integration-tests
		status=$?
		cp -r /tmp/counts/. "$0" && exit $status' "$1"
}

command_coverage() (
	local run status=0
	(($# == 0)) || die "coverage takes no arguments" 2
	need_packages build guest tests coverage
	build coverage
	counts=$(mktemp -d -t rdmabroker-coverage.XXXXXX)
	trap 'rm -rf "$counts"' EXIT
	chmod 755 "$counts"
	for run in local direct relay; do prepare_counts "$counts/$run"; done

	coverage_natively "$counts/local" | grep -v '^ok ' || status=1
	for run in direct relay; do
		coverage_on_rxe "$counts/$run" "$run" | grep -v '^ok ' || status=1
	done
	find "$counts" -type f \( -empty -o -name '*.pb-c.*' -o -name '*conftest*' -o -path '*/coverage/tests/*' \) -delete
	cd "$top" || exit
	gcovr "$counts" --root . --filter '(daemon|lib|client|proto)/' --print-summary \
		--txt "$builds/coverage.txt"
	awk '/^(daemon|lib|client|proto)\// {
			folder = $1
			sub("/.*", "/", folder)
			if (NF == 1) { getline; $0 = "name " $0 }
			lines[folder] += $2
			run[folder] += $3
		}
		END { for (f in lines) printf "%-8s %.1f%% of %d lines\n", f, 100 * run[f] / lines[f], lines[f] }' \
		"$builds/coverage.txt" | sort
	echo "The lines that were not run are listed in ${builds#"$top/"}/coverage.txt."
	exit "$status"
)
