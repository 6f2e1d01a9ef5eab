# shellcheck shell=bash
# What ./run test runs. A stage's command prints "ok NAME", "FAIL NAME", "n/a NAME: why" or
# "skip NAME: why" for each test. Stages start in this order, so the long ones come first.

stages=()
declare -A stage_build stage_packages stage_command

# stage NAME BUILD PACKAGE-GROUPS COMMAND, with - for no build.
# shellcheck disable=SC2034 # read by test.sh
stage() {
	stages+=("$1")
	stage_build[$1]=$2 stage_packages[$1]=$3 stage_command[$1]=$4
}

stage systemd       plain 'guest tests systemd' 'suite auto --systemd --cpus 2'
stage local-asan    asan  'tests'       'RBK_TEST_ONCE=1 on_local asan'
stage local-tsan    tsan  'tests'       'on_local tsan'
stage two-cpus      plain 'guest tests' 'on_two_cpus'
stage relay-6.12    plain 'guest tests' 'suite relay'
stage packaging     -     'guest packaging python' 'packaging'
stage direct-6.12   plain 'guest tests' 'RBK_TEST_ONCE=rest suite direct'
stage mlx5-direct   plain 'guest tests' 'suite direct --device mlx5'
stage mlx5-relay    plain 'guest tests' 'suite relay --device mlx5'
stage siw           plain 'guest tests' 'suite auto --device siw'
stage direct-newest plain 'guest tests' 'suite direct --kernel newest'
stage direct-6.1    plain 'guest tests' 'suite direct --kernel 6.1'
stage programs-rxe  plain 'guest programs' 'in_guest --cpus 1 --timeout 1200 tests/programs/pairs'
stage python-tests  plain 'guest programs' 'python_tests'
stage container     plain 'guest image container' 'container_stage'
stage python-guests plain 'guest python' 'python_in_guests'
stage lint          -     'lint python' 'lint'
stage fuzz          -     'fuzz'        'fuzz_stage'
stage relay-newest  plain 'guest tests' 'relay_on_kernel newest'
stage relay-6.1     plain 'guest tests' 'relay_on_kernel 6.1'
stage mlx5-systemd  plain 'guest tests systemd' 'mlx5_under_systemd'
stage demo          plain 'guest'       'demos'
stage mlx5-model    -     'guest model' 'tests/guest/launch --device mlx5 tests/mlx5-model/stock-tests'
stage two-guests    plain 'guest python' 'two_guests'
stage programs-local plain 'programs'   'RBK_TEST_DEVICE=local natively plain tests/programs/pairs'
stage loading       plain 'programs'    'RBK_TEST_DEVICE=local natively plain tests/programs/loading'
stage python-local  plain 'python'      'python_on_local'
stage abi           plain 'abi'         'abi'
stage unit          asan  'tests'       'RBK_TEST_ONCE=1 natively asan unit-tests --times'
stage arm64         plain 'arm64'       'arm64'
stage runner        plain 'tests'       'natively plain tests/runner/check'

# suite DATAPATH [GUEST-OPTION...]
suite() {
	RBK_TEST_DATAPATH=$1 in_guest --cpus 1 --timeout 1200 "${@:2}" integration-tests --times
}

# Two processors take three times as long to emulate as one, so they get only the tests in which
# clients, the daemon's threads and the device race.
# shellcheck disable=SC2016 # for the guest's shell
on_two_cpus() {
	local racing=({datapath,differential,injected-failures,relay,relay-scribble,soak,threads,window}'/*')
	in_guest sh -c '
		RBK_TEST_DATAPATH=direct integration-tests --times "$@"
		direct=$?
		RBK_TEST_DATAPATH=relay integration-tests --times "$@" && exit $direct' sh "${racing[@]}"
}

# The tests of the relay's own dealings with the device. The kernel's direct stage runs the rest.
relay_on_kernel() {
	RBK_TEST_DATAPATH=relay in_guest --kernel "$1" --cpus 1 integration-tests \
		--times {access,cq,datapath,device-changes,device-window,differential,flush,holes}'/*' \
		{import,mapped,modify,ordering,post,qp,read-sinks,relay,rights,wc-explain,window}'/*' \
		{atomic-write,datagram-rings,differential-unreliable,srq-rings}'/*'
}

# The unit's sandbox and the keeper, with an adapter's direct path.
mlx5_under_systemd() {
	in_guest --device mlx5 --systemd --cpus 1 integration-tests --times 'systemd-restart/*' \
		'systemd/members_move_data*'
}

demos() {
	local bed status=0
	for bed in {rxe,siw,mlx5}-6.12 {rxe,mlx5}-newest; do
		check "demo/$bed" tour_in_guest --device "${bed%-*}" --kernel "${bed#*-}" \
			--cpus 1 --timeout 300 || status=1
	done
	return "$status"
}

# on_local BUILD
on_local() {
	# ThreadSanitizer cannot start where the kernel randomises addresses widely.
	local fixed_addresses=()
	if [[ $1 == tsan ]] && setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
	RBK_TEST_DEVICE=local RBK_TEST_DATAPATH=auto \
		natively "$1" "${fixed_addresses[@]}" integration-tests --times
}

# The guests are linked by sockets in the folder that they share.
two_guests() (
	build_python
	folder=$(mktemp -d -t rdmabroker-link.XXXXXX)
	trap 'rm -rf "$folder"' EXIT
	options=(--link "$folder" --share "$folder" --memory 1G --cpus 1 --timeout 300
		--env "PYTHONPATH=${python_package:?}")
	in_guest "${options[@]}" --node 1 --kernel 6.12 tests/guest/transfer server "$folder" &
	status=0
	in_guest "${options[@]}" --node 2 --kernel 6.1 tests/guest/transfer client "$folder" || status=1
	wait $! && exit "$status"
)

# rdma-core's own tests: on stock rxe, and through "rdmabrokerctl run" on rxe and on local.
python_tests() (
	folder=$(mktemp -d -t rdmabroker-pyverbs.XXXXXX)
	trap 'rm -rf "$folder"' EXIT
	dpkg-deb -x "$(pyverbs_package)" "$folder"
	gunzip -r "$folder/usr/share/doc/rdma-core"
	# Compiling is slow under emulation.
	/usr/bin/python3 -m compileall -q "$folder"
	chmod -R a+rX "$folder"
	mkdir "$folder/results"
	status=0
	in_guest --cpus 1 --timeout 1200 --share "$folder/results" tests/programs/python-tests "$folder" ||
		status=1
	RBK_TEST_DEVICE=local natively plain tests/programs/python-tests "$folder" && exit "$status"
)

# It builds for itself, and needs only a configure script that is up to date.
packaging() {
	build plain am--refresh
	tests/packaging/check
}

# abi [--extend]
abi() {
	"${top:?}/tests/abi/check" "$@" "${builds:?}/plain/stage$(library_folder)/librdmabroker.so"
}

need_device() {
	[[ -e /sys/class/infiniband/$1 ]] || die "there is no RDMA device '$1'; 'rdma link' lists them"
}

# ./run test --device NAME runs this stage on the machine's own device.
add_device_stage() {
	need_device "$1"
	stage device plain 'tests' \
		"RBK_TEST_ONCE=1 RBK_TEST_DEVICE=${1@Q} natively plain integration-tests --times"
}
