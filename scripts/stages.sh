# shellcheck shell=bash
# What ./run test runs. A stage's command prints "ok NAME", "FAIL NAME" or "skip NAME: why" for
# each test. Stages start in this order, so the long ones come first.

stages=()
declare -A stage_build stage_packages stage_command

# stage NAME BUILD PACKAGE-GROUPS COMMAND, with - for no build.
# shellcheck disable=SC2034 # read by test.sh
stage() {
	stages+=("$1")
	stage_build[$1]=$2 stage_packages[$1]=$3 stage_command[$1]=$4
}

stage direct-6.12 plain 'guest tests' 'RBK_TEST_ONCE=1 integration_in_guest direct --kernel 6.12'
stage lint        -     'lint'        'lint'
stage direct-6.1  plain 'guest tests' 'integration_in_guest direct --kernel 6.1'
stage unit        asan  'tests'       'RBK_TEST_ONCE=1 natively asan unit-tests --times'
stage two-guests  plain 'guest'       'two_guests'
stage runner      plain 'tests'       'natively plain tests/runner/check'

# integration_in_guest DATAPATH [GUEST-OPTION...]
integration_in_guest() {
	RBK_TEST_DEVICE=rxe0 RBK_TEST_DATAPATH=$1 in_guest "${@:2}" integration-tests --times
}

# The guests are linked by sockets in the folder that they share.
two_guests() (
	folder=$(mktemp -d -t rdmabroker-link.XXXXXX)
	trap 'rm -rf "$folder"' EXIT
	options=(--link "$folder" --share "$folder" --memory 1G --timeout 300)
	in_guest "${options[@]}" --node 1 --kernel 6.12 tests/guest/transfer server "$folder" &
	status=0
	in_guest "${options[@]}" --node 2 --kernel 6.1 tests/guest/transfer client "$folder" || status=1
	wait $! && exit "$status"
)

# ./run test --device NAME runs this stage on the machine's own device.
add_device_stage() {
	[[ -e /sys/class/infiniband/$1 ]] || die "there is no RDMA device '$1'; 'rdma link' lists them"
	stage device plain 'tests' \
		"RBK_TEST_ONCE=1 RBK_TEST_DEVICE=${1@Q} natively plain integration-tests --times"
}
