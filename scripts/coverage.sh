# shellcheck shell=bash disable=SC2154 # the folders come from build.sh
# Which lines of the product the unit and integration tests run. A killed process counts for nothing.

coverage_natively() {
	GCOV_PREFIX=$1 RBK_TEST_ONCE=1 natively coverage unit-tests
	GCOV_PREFIX=$1 RBK_TEST_ONCE=1 on_local coverage
}

# The counts are kept in the guest's memory until the end, since a shared folder is slow.
# shellcheck disable=SC2016 # for the guest's shell
coverage_on_rxe() {
	guest_build=coverage RBK_TEST_ONCE=rest RBK_TEST_DEVICE=rxe0 RBK_TEST_DATAPATH=$2 \
		in_guest --share "$1" --timeout 3600 sh -c '
		umask 0
		GCOV_PREFIX=/tmp/counts GCOV_ERROR_FILE=/dev/null integration-tests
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
	mkdir -m 777 "$counts"/{local,direct,relay}

	# Tests run programs as other users, who must be able to add to the counts.
	(umask 0 && GCOV_ERROR_FILE=/dev/null coverage_natively "$counts/local") | grep -v '^ok ' || status=1
	for run in direct relay; do
		coverage_on_rxe "$counts/$run" "$run" | grep -v '^ok ' || status=1
	done
	for run in local direct relay; do
		(cd "$builds/coverage" && find . -name '*.gcno' -exec cp --parents -t "$counts/$run$builds/coverage" {} +)
	done
	cd "$top" || exit
	gcovr "$counts" --root . --filter '(daemon|lib|client|proto)/' --print-summary \
		--gcov-ignore-parse-errors --txt "$builds/coverage.txt"
	echo "The lines that were not run are listed in ${builds#"$top/"}/coverage.txt."
	exit "$status"
)
